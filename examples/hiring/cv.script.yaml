# Replaces a model, so that cv.yaml runs without one. The first matching rule applies.
rules:
  - failed: true
    text: "{{ text }}"
  - result: trellis.upload_resume
    text: "**{{ result.title }}** is now resume {{ result.id }} of your profile."
  - user: '(?P<reference>attachment://\d+)'
    call: trellis.upload_resume
    args: {file: "{{ match.reference }}"}
  - text: Attach your CV, and I will add it to your profile.
