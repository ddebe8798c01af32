# Wording that no one agent owns. With no `prompt`, a profile applies to every conversation.
name: generic
person: [<user_message>, <user_input, <user_feedback>, nterrupted by user, nterrupted by the user]
subagent: [<task_result>, <task-notification>, <subagent_]
notes: [system-reminder, system_reminder, IMPORTANT, important, instructions, user_instructions, INSTRUCTIONS]
unchanged: [unchanged since, not changed since, not been modified since]
frame: [<output>, </output>]
rules: [AGENTS*.md, AGENT.md, SKILL.md, CONTRIBUTING.md, RULES.md, GUIDELINES.md, MEMORY.md, WARP.md, CRUSH.md,
  STYLEGUIDE.md, STYLE_GUIDE.md, .goosehints]
tools:
  pact_recall: {effect: reads, kind: prose}
  mcp__pact__pact_recall: {effect: reads, kind: prose}
