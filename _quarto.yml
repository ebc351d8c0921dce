project:
  type: website
  output-dir: _docs
  resources: [fonts/*]

format:
  html:
    theme: default  # the others fetch their fonts from the web
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    css: [styles.css, maths.css]
    include-after-body: phone.html
    grid:
      body-width: 1000px
      margin-width: 200px

website:
  title: dietcoke-nb
  search: true
  page-navigation: true
  navbar:
    background: primary
    left:
      - {text: Course, href: 00_tour.ipynb}
      - {text: API reference, href: guides/reference.ipynb}
      - {text: Settings, href: guides/settings.ipynb}
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - guides/reference.ipynb
      - guides/settings.ipynb
      - guides/glossary.ipynb
      - section: Chapters
        contents:
          - 00_tour.ipynb
          - 01_captions.ipynb
          - 02_knowledge.ipynb
          - 03_candidates.ipynb
          - 04_attribution.ipynb
          - 05a_objects.ipynb
          - 05b_memory.ipynb
          - 06_ensemble.ipynb
          - 07_evaluation.ipynb
          - 08_choosing.ipynb
          - 08a_evidence.ipynb
          - 08b_reading.ipynb
          - 08c_doubt.ipynb
          - 08d_messages.ipynb
          - 08e_reasons.ipynb
          - 09_documents.ipynb
      - section: Guides
        contents:
          - guides/folders.ipynb
          - guides/documents.ipynb
          - guides/data.ipynb
          - guides/models.ipynb
          - guides/extending.ipynb
          - guides/experiments.ipynb
          - guides/ablations.ipynb
          - guides/papers.ipynb
          - guides/results.ipynb
          - guides/performance.ipynb
          - guides/limits.ipynb
          - guides/teaching.ipynb
          - guides/contributing.ipynb
      - section: Internals  # each folder's _metadata.yml keeps it out of the search
        contents:
          - section: Support
            contents: support/*
          - section: Data
            contents: data/*
          - section: Runs
            contents: runs/*
          - section: App
            contents: app/*
          - section: Back ends
            contents: models/*
          - section: Engine
            contents: models/engine/*
          - section: Views
            contents: views/*
          - section: Benchmarks
            contents: bench/*
          - section: Studies
            contents: studies/*.ipynb
