project:
  output-dir: _docs

website:
  title: "dietcoke-nb"
  site-url: "/"
  description: "Answers questions about photographs with frozen models, and shows why"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
