# The site that `make docs` builds. The reference is written from the package's docstrings.
project:
  type: website
  output-dir: _docs
  render: ["*.ipynb", "*.md"]

format:
  html:
    toc: true
    code-overflow: wrap
    code-summary: Show the code
    html-math-method: mathml
    mainfont: system-ui, sans-serif
    css: book.css
    grid: {body-width: 920px, margin-width: 200px}

website:
  title: esco-compendium
  search: true
  page-navigation: true
  page-footer: This site uses the ESCO classification of the European Commission.
  sidebar:
    style: floating
    contents:
      - index.ipynb
      - section: The problem
        contents:
          - 00_overview.ipynb
          - 01_esco.ipynb
          - 02_benchmarks.ipynb
          - 03_metrics.ipynb
      - section: Ranking skills
        contents:
          - 04_lanes.ipynb
          - 05_fusion.ipynb
          - 06_priors.ipynb
          - 07_override.ipynb
          - 08_protocol.ipynb
      - section: Training
        contents:
          - 09_encoder.ipynb
          - 10_cross_encoders.ipynb
          - 11_ensembling.ipynb
      - section: Contests
        contents:
          - 12_leaderboard_offsets.ipynb
          - 13_leakage.ipynb
      - section: Titles and adverts
        contents:
          - 14_occupations.ipynb
          - 15_job_titles.ipynb
          - 16_adverts.ipynb
      - section: What it comes to
        contents:
          - 17_results.ipynb
          - 18_labels.ipynb
          - 19_errors.ipynb
          - 20_languages.ipynb
          - 21_corrections.ipynb
          - 22_claims.ipynb
      - section: Reference
        contents:
          - glossary.md
          - reference.md
