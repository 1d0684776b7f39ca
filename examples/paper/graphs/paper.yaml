description: Answer a question from the notes in the working folder, as a short paper.
nodes:
  research:
    agent: researcher
    next: outline
  outline:
    agent: outliner
    input: "Question: {{input}}\n\nFindings:\n{{research}}"
    next: draft
  draft:
    agent: author
    input: "Outline:\n{{outline}}\n\nFindings:\n{{research}}"
    next: review
  review:
    agent: referee
    input: "Paper:\n{{draft}}\n\nFindings:\n{{research}}"
    next: revise
  revise:
    agent: editor
    input: "Paper:\n{{draft}}\n\nReview:\n{{review}}\n\nFindings:\n{{research}}"
