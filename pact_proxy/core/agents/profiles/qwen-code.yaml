name: qwen-code
prompt: [You are Qwen Code]
tools:
  run_shell_command: {shell: command}
  read_file: {effect: reads, path: file_path}
  grep_search: {effect: reads, kind: search}
  glob: {effect: reads, kind: listing}
  list_directory: {effect: reads, kind: listing}
  web_fetch: {effect: reads, kind: prose, path: url}
  edit: {effect: edits, path: file_path}
  write_file: {effect: edits, path: file_path}
  todo_write: {kind: plan}
  ask_user_question: {speaker: person}
  exit_plan_mode: {speaker: person}
  skill: {speaker: harness}
  agent: {speaker: subagent}
  send_message: {speaker: subagent}
person: [User has provided the following answers, "[User message received"]
instructions: ["--- Rule from:", "Base directory for this skill:"]
frame:
  - "Command: "
  - "Directory: (root)"
  - "Error: (none)"
  - "Signal: (none)"
  - "Exit Code: (none)"
  - "Process Group PGID:"
rules: [QWEN.md]
