"use strict";
// The list of conversations, and finding a request by its call id.

const PAGE_SIZE = 50;

async function conversationsPage() {
  const host = element("div");
  const listed = new Map(); // by id, because new conversations push others onto the next page
  const more = button("Show more", () => load().catch((error) => host.append(failure(error, render))));
  let offset = 0;
  async function load() {
    const page = await api(path`conversations?limit=${PAGE_SIZE}&offset=${offset}`);
    offset += page.length;
    for (const conversation of page) listed.set(conversation.id, conversation);
    more.hidden = page.length < PAGE_SIZE;
    host.replaceChildren(listed.size
      ? table(["Conversation", "Key", "Model", "Policy", "Last request", "Requests", "Bill", "Bill saved", "Tokens saved"],
        [...listed.values()].map(conversationRow), 5)
      : emptyState("No conversations are stored. Each appears here with its first request."));
  }
  await load();
  return card("Conversations", finder(), host, more);
}

function conversationRow({ id, key, model, policy, arm, updated, totals }) {
  return [
    link(path`#/conversations/${id}`, code(id.slice(0, 10))),
    key,
    model,
    arm === "holdout" ? `${policy} (held out)` : policy,
    moment(updated),
    whole(totals.requests),
    dollars(totals.cost),
    signed(totals.estimated_saving, dollars),
    signed(totals.estimated_tokens_saved, brief),
  ];
}

function finder() {
  const name = "Call id or conversation id";
  const input = element("input", { type: "search", "aria-label": name, placeholder: name, required: true, maxlength: 256 });
  async function submit(event) {
    event.preventDefault();
    const id = input.value.trim();
    if (!id) return;
    const isConversation = await api(path`conversations/${id}`).then(() => true, () => false);
    location.hash = isConversation ? path`#/conversations/${id}` : path`#/requests/${id}`;
  }
  return element("form", { class: "row", role: "search", submit }, input, element("button", {}, "Find"));
}
