// The fields of an entry that starts a program.

import { type Bound, Lines, linesOf, type Pair, Pairs, pairsOf, sentPairs, Text } from "./fields";
import type { Program } from "./store";

interface Values {
  command: string;
  args: string;
  env: Pair[];
}

export const programValues = (program?: Program): Values => ({
  command: program?.command ?? "",
  args: program?.args.join("\n") ?? "",
  env: pairsOf(program?.env),
});

/** Arguments that weren't touched aren't sent: one may be empty, or hold a line break. */
export const programDraft = ({ command, args, env }: Values, opened?: Program) => ({
  command,
  args: args === opened?.args.join("\n") ? null : linesOf(args),
  env: sentPairs(env),
});

export const commandLine = ({ command, args }: Program) => [command, ...args].join(" ");

type Bind = ((key: "command" | "args") => Bound<string>) & ((key: "env") => Bound<Pair[]>);

export function ProgramFields({ bind }: { bind: Bind }) {
  return (
    <>
      <Text label="Command" required hint="The program alone, such as npx." {...bind("command")} />
      <Lines
        label="Arguments"
        hint="One on each line, without quotes. Put keys in the environment."
        {...bind("args")}
      />
      <Pairs label="Environment" noun="variable" {...bind("env")} />
    </>
  );
}
