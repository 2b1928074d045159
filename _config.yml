title: Improbable Words
author: the Improbable Words contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_build, .venv, "**.ipynb_checkpoints"]

execute:
  execute_notebooks: "off" # papermill has run them

repository:
  url: ""

sphinx:
  extra_extensions: [sphinx-mathjax-offline, improbable_book.site.extension]
  recursive_update: true
  config:
    # By name, so that no other file in that directory is published.
    html_static_path: [book/_static/book.css, book/_static/book.js, book/_static/search.js]
    html_css_files: [book.css]
    html_js_files: [book.js]
    templates_path: [book/_templates]
    mathjax3_config:
      options:
        menuOptions: {settings: {inTabOrder: false}} # a formula is not a control
    html_theme_options:
      navbar_persistent: [] # or there are two search bars
    myst_dmath_allow_digits: false
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    nb_merge_streams: true
    nb_code_prompt_show: Show code
    nb_code_prompt_hide: Hide code
