{{- if (.Values.vllm).enabled }}
{{- $values := .Values.vllm }}
{{- $lora := print "/adapter/" .Values.hylat.adapter.path "/lora" | clean }}
{{- /* The backbone has another name, so that no request can reach it without the adapter by mistake. */}}
{{- $args := list $values.backbone "--served-model-name" "backbone" "--enable-prompt-embeds" }}
{{- $args = concat $args (list "--enable-lora" "--lora-modules" (print "adapter=" $lora) "--max-lora-rank" (int $values.maxLoraRank)) }}
{{- /* By default vLLM wraps the embeddings for LoRA too, and a prompt with latents then stops its engine. */}}
{{- $args = concat $args (list "--lora-target-modules") $values.loraTargetModules }}
{{- /* The adapter was trained with a message's parts joined by line breaks. */}}
{{- $args = concat $args (list "--chat-template-content-format" "string") }}
{{- with $values.toolCallParser }}
{{- $args = concat $args (list "--enable-auto-tool-choice" "--tool-call-parser" .) }}
{{- end }}
{{- if gt (int $values.gpu.count) 1 }}
{{- $args = concat $args (list "--tensor-parallel-size" (int $values.gpu.count)) }}
{{- end }}
{{- /* Torch asks for the user's name, and the image does not know this user id. */}}
{{- $env := dict "USER" "vllm" "VLLM_CACHE_ROOT" "/cache/vllm" "VLLM_NO_USAGE_STATS" "1" }}
{{- include "pact.modelServer" (dict "root" . "name" "vllm" "port" 8000 "command" (list "vllm" "serve") "args" $args "tokenVariable" "VLLM_API_KEY" "env" $env "sharesMemory" true) }}
{{- end }}
