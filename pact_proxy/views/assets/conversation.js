"use strict";
// One conversation: its totals, the size of each request, and one request side by side.

async function requestPage(callId) {
  const request = await api(path`requests/${callId}`);
  return conversationView(await api(path`conversations/${request.conversation}`), request);
}

const conversationPage = async (id) => conversationView(await api(path`conversations/${id}`));

function conversationView(conversation, request) {
  const { id, task, key, model, policy, totals } = conversation;
  const requests = conversation.requests.toSorted((a, b) => a.time - b.time);
  const problem = element("div");
  async function remove() {
    if (!confirm("Delete this conversation and all of its stored text?")) return;
    try {
      const { left } = await api(path`conversations/${id}`, { method: "DELETE" });
      if (left) alert(["Deleted, but some text is left.", ...left].join("\n"));
      location.replace(lastList);
    } catch (error) {
      problem.replaceChildren(failure(error, remove));
    }
  }
  return [
    titleBar(["Conversation ", code(id)], [outcomeChooser(conversation), button("Delete", remove, { class: "bad" })]),
    task !== "" && element("p", { class: "task" }, task),
    facts({ Key: key, Model: model, Policy: policy, Arm: conversation.arm }),
    problem,
    tiles(totals),
    ...(requests.length ? requestCards(requests, request) : []),
  ];
}

function outcomeChooser({ id, solved }) {
  const status = element("span", { role: "status" });
  let stored = String(solved ?? "");
  let saving = Promise.resolve(); // one after another, so that the last choice stands
  const options = [["", "Outcome unknown"], ["true", "Solved"], ["false", "Not solved"]];
  const select = chooser("Outcome", options, stored, (chosen) => { saving = saving.then(() => save(chosen)); });
  async function save(chosen) {
    status.replaceChildren("Saving…");
    try {
      await api(path`conversations/${id}/outcome`, chosen ? { method: "PUT", body: { solved: chosen === "true" } } : { method: "DELETE" });
      stored = chosen;
      status.replaceChildren("Saved");
    } catch (error) {
      select.value = stored;
      status.replaceChildren(element("span", { class: "bad" }, `Not saved. ${error.message}`));
    }
  }
  return element("span", { class: "switch" }, status, select);
}

function requestCards(requests, first) {
  const plot = element("div");
  const details = element("div");
  const labels = requests.map((_, at) => `Request ${at + 1}`);
  const ids = requests.map((each) => each.call_id);
  const options = requests.map((each, at) => [each.call_id, `${labels[at]}, ${moment(each.time)}`]);
  const select = chooser("Request", options, first?.call_id ?? ids.at(-1), pick);
  const sizes = (name, field) => ({ name, values: requests.map((each) => each[field]) });
  const pointAt = drawChart(plot, {
    title: "Input tokens of each request. Arrow keys move, and Enter shows the request.",
    labels,
    series: [sizes("from the agent", "tokens_before"), { ...sizes("to the model", "tokens_after"), colour: 3 }],
    pick: (at) => pick(ids[at]),
  });
  function pick(callId) {
    select.value = callId;
    history.replaceState(null, "", path`#/requests/${callId}`);
    show(callId);
  }
  async function show(callId, known) {
    pointAt(ids.indexOf(callId));
    const view = await Promise.resolve(known ?? api(path`requests/${callId}`))
      .then(requestView, (error) => failure(error, () => show(callId)));
    if (select.value === callId) details.replaceChildren(view);
  }
  show(select.value, first);
  const wasCounted = requests.some((each) => each.tokens_before); // `off` counts nothing
  return [wasCounted && card("Context size by request", null, plot), card("Side by side", select, details)];
}

function facts(values) {
  return element("dl", { class: "facts" }, Object.entries(values).map(([name, value]) =>
    value !== "" && element("div", {}, element("dt", {}, name), element("dd", {}, value))));
}
