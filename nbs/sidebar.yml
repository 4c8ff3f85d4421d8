website:
  sidebar:
    contents:
      - index.ipynb
      - section: Lessons
        contents: lessons/*
      - section: Guides
        contents: guides/*
      - section: Experiments
        contents: experiments/*
      - section: Reference
        contents: reference/*
      - section: Internals
        contents: internals/*
