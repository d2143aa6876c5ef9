# The site that `make docs` builds. nbdev writes sidebar.yml.
project:
  type: website
  output-dir: _docs

format:
  html:
    toc: true
    code-overflow: wrap
    html-math-method: mathml
    mainfont: system-ui, sans-serif

website:
  title: esco-compendium
  search: true
  page-navigation: true
  page-footer: This site uses the ESCO classification of the European Commission.
  sidebar:
    style: floating
    collapse-level: 1

metadata-files: [sidebar.yml]
