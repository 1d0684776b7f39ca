description: Two rounds on a motion, then marks. In each round both sides speak at once.
start: [opening-for, opening-against]
nodes:
  opening-for:
    agent: proposer
    input: &opening "Motion: {{input}}\n\nGive your opening."
    next: [rebuttal-for, rebuttal-against]
  opening-against:
    agent: opposer
    input: *opening
    next: [rebuttal-for, rebuttal-against]
  rebuttal-for:
    agent: proposer
    input: &rebuttal "Motion: {{input}}\n\n{{prev}}\n\nRebut the other side."
    next: marks
  rebuttal-against:
    agent: opposer
    input: *rebuttal
    next: marks
  marks:
    agent: judge
    input: |
      Motion: {{input}}

      ## opening-for
      {{opening-for}}

      ## opening-against
      {{opening-against}}

      {{prev}}
    output:
      type: object
      required: [proposer, opposer]
      properties:
        proposer: &marks
          type: object
          required: [argument, rebuttal]
          properties:
            argument: &mark {type: integer, enum: [1, 2, 3, 4, 5]}
            rebuttal: *mark
        opposer: *marks
