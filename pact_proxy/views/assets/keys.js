"use strict";
// The policy switches. Each sets an override, which works for LiteLLM's keys as well as ours.

async function keysPage(_, me) {
  const [keys, policies, overrides] = await Promise.all(["keys", "policies", "overrides"].map((r) => api(r)));
  const names = policies.map((policy) => policy.name);
  const trumped = banner();
  function showOverride({ all }) {
    trumped.hidden = !all;
    trumped.replaceChildren("Every key is on ", element("b", {}, all), ". The switches below wait until that ends.");
  }
  showOverride(overrides);

  // LiteLLM's metadata, which we cannot list, may name a policy for a key that it issued.
  const ownPolicy = (key) => key.policy ?? (me.issues_keys ? `${me.default_policy} (default)` : "set in LiteLLM");
  const rows = keys.map((key) => [
    key.name,
    key.team ?? "–",
    ownPolicy(key),
    policySwitch(key.name, path`overrides/${key.name}`, names, key.override),
  ]);
  const advice = me.issues_keys
    ? ["Issue and revoke keys with ", code("pact-proxy keys"), "."]
    : ["A LiteLLM key is listed once it has been used."];
  return [
    card("Every key", policySwitch("every key", "overrides", names, overrides.all, showOverride),
      note("A switch overrides a key's own policy and its requests' headers. ",
        "It reaches every replica within two seconds.")),
    card("Each key", null, trumped, keys.length
      ? [table(["Key", "Team", "Own policy", "Switch"], rows, 3), note(...advice)]
      : emptyState("No keys yet. ", ...advice)),
  ];
}

function policySwitch(subject, route, names, current, changed) {
  const status = element("span", { role: "status" });
  const options = [["", "Not switched"], ...names.map((name) => [name, name])];
  let saving = Promise.resolve(); // one at a time, so that the last choice is the one that stays
  const select = chooser(`Policy for ${subject}`, options, current ?? "", (policy) => {
    status.replaceChildren();
    saving = saving.then(() => save(policy));
  });
  async function save(policy) {
    try {
      const overrides = await api(route, policy ? { method: "PUT", body: { policy } } : { method: "DELETE" });
      current = policy;
      status.replaceChildren(element("span", { class: "good" }, "Saved"));
      changed?.(overrides);
      showCaller().catch(() => {}); // the header names this key's policy; the switch itself stands
    } catch (error) {
      select.value = current ?? "";
      status.replaceChildren(element("span", { class: "bad" }, `Not saved. ${error.message}`));
    }
  }
  return element("span", { class: "switch" }, status, select);
}
