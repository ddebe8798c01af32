"use strict";
// One request side by side: each turn as the agent sent it, and as the model gets it.

const TURNS_AT_ONCE = 100;
const TURNS_OPEN = 2;
const signedPercent = numberFormat({ style: "percent", signDisplay: "exceptZero" });
const ENTRY_NAMES = { system: "System", user: "User", result: "Tool result", other: "Attachment" };

// `turns` is [{original, sent}], as the API gives them.
function comparison(turns, before, after) {
  const share = before ? ` (${percent(Math.abs(1 - after / before))} ${after > before ? "more" : "less"})` : "";
  const heads = element("div", { class: "pair heads" },
    element("div", {}, `From the agent: ${whole(before)} tokens`),
    element("div", {}, `To the model: ${whole(after)} tokens${after === before ? "" : share}`));
  const open = mostEdited(turns);
  let first = turns.length;

  // The opening always shows. The other turns come in batches, from the newest back.
  const earlier = element("button", { type: "button", click: showEarlier });
  function showEarlier() {
    const start = Math.max(first - TURNS_AT_ONCE, 1);
    earlier.after(...turns.slice(start, first).map((_, at) => view(start + at)));
    first = start;
    earlier.hidden = first <= 1;
    earlier.textContent = `Show earlier turns (${whole(first - 1)} more)`;
  }
  const view = (at) => turnView(at, turns[at], open.has(at));
  const all = element("div", { class: "compare" }, heads, view(0), earlier);
  showEarlier();
  return all;
}

// The positions of the turns that start open. With no edit to show, it is the newest.
function mostEdited(turns) {
  const edits = turns.flatMap((turn, at) =>
    (fateOf(turn) === "edited" && (!at || at >= turns.length - TURNS_AT_ONCE) ? [{ at, ...lengthsOf(turn) }] : []));
  edits.sort((a, b) => Math.abs(b.before - b.after) - Math.abs(a.before - a.after));
  return new Set(edits.length ? edits.slice(0, TURNS_OPEN).map(({ at }) => at) : [turns.length - 1]);
}

function lengthsOf(turn) {
  const total = (side) => partsOf(turn).reduce((sum, part) => sum + (part[side]?.length ?? 0), 0);
  return { before: total(1), after: total(2) };
}

function fateOf(turn) {
  if (!turn.sent) return "collapsed";
  return partsOf(turn).some(([, before, after]) => before !== after) ? "edited" : "unchanged";
}

function turnView(index, turn, open) {
  const { speech, entries } = turn.original;
  const call = speech?.calls[0];
  const gist = call ? `${call.name} ${call.arguments}` : (speech ?? entries.at(-1))?.text;
  const fate = fateOf(turn);
  const { before, after } = lengthsOf(turn);
  const change = fate === "edited" && before ? ` ${signedPercent(after / before - 1)}` : "";
  const details = element("details", { open, toggle: fill },
    element("summary", {},
      element("span", { class: "name" }, index ? `Turn ${index}` : "Opening"),
      element("span", { class: `tag ${fate}`, title: `Characters: ${whole(before)} to ${whole(after)}` }, fate, change),
      element("code", {}, (gist ?? "").slice(0, 200))));
  function fill() {
    if (details.open && details.children.length === 1) details.append(...partsOf(turn).flatMap(partView));
  }
  fill();
  return details;
}

// [name, text from the agent, text to the model or null if it is left out]
function partsOf({ original: { speech, entries }, sent }) {
  const parts = [];
  if (speech) {
    if (speech.reasoning) parts.push(["Reasoning", speech.reasoning, sent?.speech.reasoning || null]);
    if (speech.text || sent?.speech.text) parts.push(["Assistant", speech.text, sent && sent.speech.text]);
    for (const call of speech.calls) parts.push([`Call: ${call.name}`, call.arguments, sent && call.arguments]);
  }
  entries.forEach(({ kind, text }, at) => parts.push([ENTRY_NAMES[kind], text, sent && sent.entries[at].text]));
  return parts;
}

function partView([name, before, after]) {
  let right = note("Left out");
  if (after === before) right = note("The same");
  else if (after !== null) right = marked(after, before, "ins");
  const left = before ? marked(before, after ?? "", "del") : note("No text");
  return [element("h3", {}, name), element("div", { class: after === before ? "pair same" : "pair" }, left, right)];
}

// `text`, with each run of lines that `other` lacks inside a `tag` element.
function marked(text, other, tag) {
  const bare = (line) => line.trim();
  const known = new Set(other.split("\n").map(bare));
  const runs = [];
  for (const line of text.split(/(?<=\n)/)) {
    const differs = bare(line) ? !known.has(bare(line)) : Boolean(runs.at(-1)?.differs);
    if (runs.at(-1)?.differs === differs) runs.at(-1).text += line;
    else runs.push({ differs, text: line });
  }
  return element("pre", {}, runs.map((run) => (run.differs ? element(tag, {}, run.text) : run.text)));
}
