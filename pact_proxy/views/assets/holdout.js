"use strict";
// Compacted conversations against those that a policy left alone.

const decimal = numberFormat({ minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: "negative" });
const MEASURES = {
  cost: ["Cost", dollars],
  turns: ["Turns", decimal],
  repeated_actions: ["Repeated actions", decimal],
  failed_actions: ["Failed actions", decimal],
  upstream_errors: ["Provider errors", decimal],
};

async function holdoutPage() {
  const comparisons = await api("holdout");
  if (comparisons.length) return comparisons.map(holdoutCard);
  return card("Holdout", null, emptyState("No conversation has run under a holdout. A custom policy with ",
    code("holdout: 0.1"), " leaves one in ten uncompacted, so that you can compare real bills and behaviour."));
}

function holdoutCard(comparison) {
  const { compacted_conversations: compacted, holdout_conversations: held } = comparison;
  const rows = Object.entries(MEASURES).map(([measure, [name, format]]) => {
    const { interval, ...means } = comparison.measures[measure];
    const cells = [means.compacted, means.holdout].map((mean) => (mean === null ? "–" : format(mean)));
    return [name, ...cells, interval?.map(format).join(" to ") ?? "–", verdict(interval)];
  });
  const headings = [`Compacted (${whole(compacted)})`, `Held out (${whole(held)})`];
  return card(`Holdout of ${comparison.policy}`, null,
    !comparison.enough_data &&
      banner(`Too little data to compare: each arm needs ${comparison.needed_per_arm} conversations.`),
    table(["Mean per conversation", ...headings, "Difference, 95% interval", "With compaction"], rows),
    note("Lower is better in every row. The difference is compacted minus held out."));
}

function verdict(interval) {
  if (!interval) return "too early to say";
  if (interval[1] < 0) return element("b", { class: "good" }, "lower");
  return interval[0] > 0 ? element("b", { class: "bad" }, "higher") : "no clear difference";
}
