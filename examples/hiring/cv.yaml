# Uploads an attached CV to Trellis. Start that with: go run ./examples/hiring/cmd
#
#   bridle run examples/hiring/cv.yaml "Upload my CV" --attach examples/hiring/cv.sample.md
description: Add your CV to your Trellis profile.
model: script/cv.script.yaml   # no model needed; for a real one, pass --model ollama/qwen3:8b
instructions: Answer questions about the CV that the user attaches, and upload it when they ask you to.

tools:
  trellis:                     # the upload is a write, so it waits for approval; the card names the file and its size
    openapi: cv.openapi.yaml
    base_url: ${HIRING_URL:-http://127.0.0.1:8090}
    headers:
      Authorization: Bearer ${HIRING_KEY:-sample-service-key}
      X-User: "{{ user.id }}"
