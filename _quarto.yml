project:
  type: website
  output-dir: _docs

format:
  html:
    theme: default  # the others fetch their fonts from the web
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    css: styles.css
    grid:
      body-width: 1000px
      margin-width: 200px

website:
  title: dietcoke-nb
  search: true
  page-navigation: true
  navbar:
    background: primary
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Chapters
        contents:
          - 00_core.ipynb
          - 01_captions.ipynb
          - 02_knowledge.ipynb
          - 03_candidates.ipynb
          - 04_attribution.ipynb
          - 05a_objects.ipynb
          - 05_memory.ipynb
          - 06_ensemble.ipynb
          - 07_evaluation.ipynb
      - section: Guides
        contents:
          - views/explorer.ipynb
          - guides/data.ipynb
          - guides/models.ipynb
          - guides/experiments.ipynb
          - guides/results.ipynb
          - guides/ablations.ipynb
          - guides/performance.ipynb
          - guides/papers.ipynb
          - guides/limits.ipynb
          - guides/teaching.ipynb
          - guides/contributing.ipynb
      - section: Reference
        contents:
          - 00a_settings.ipynb
          - 00b_result.ipynb
          - section: Running
            contents: running/*
          - section: Back ends
            contents: models/*
          - section: Engine
            contents: models/engine/*
          - section: Views
            contents: [views/browser.ipynb, views/plots.ipynb, views/figures.ipynb, views/report.ipynb, views/session.ipynb, views/diagram.ipynb, views/published.ipynb]
          - section: Support
            contents: support/*
