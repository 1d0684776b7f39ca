// Slash commands: the console's own, and those that the target understands.

import { api, type Page } from "../api/client";
import { useGet } from "../api/hooks";
import { rename } from "../conversations/state";
import { navigate } from "../shell/router";
import { choices } from "../shell/state";
import type { ChatState } from "./context";
import { send } from "./sending";

export interface Command {
  /** With its slash. */
  name: string;
  description: string;
  /** If the console carries it out. */
  run?: (argument: string) => unknown;
}

function needed(argument: string, usage: string): string {
  if (!argument) throw new Error(`Write it as ${usage}.`);
  return argument;
}

function ownCommands(chat: ChatState): Command[] {
  const { feed, target } = chat;
  const own: Command[] = [];
  const add = (name: string, description: string, run: Command["run"]) =>
    own.push({ name, description, run });
  if (target?.kind === "agent") {
    add("/plan", "Only read, until you accept a plan", (task) =>
      send(chat, "follow-up", needed(task, "/plan TASK")),
    );
  }
  if (!feed) return own;
  if (choices.value?.canUndo) {
    add("/undo", "Put back the files that the last run changed", () => {
      chat.isUndoing.value = true;
    });
  }
  if (target?.kind !== "external") {
    add("/compact", "Summarise the older messages", (instructions) =>
      api.post(`${feed.path}/compact`, { instructions }),
    );
  }
  add("/name", "Rename this conversation", async (name) => {
    await rename(feed.id, needed(name, "/name NAME"));
  });
  add("/new", "Begin a new conversation", () => navigate("/"));
  return own;
}

/** The target's come first, and keep their names. */
export function useCommands(chat: ChatState): Command[] {
  const { target, last, feed } = chat;
  const path =
    target && `/v1/agents/${encodeURIComponent(target.name)}/commands?kind=${target.kind}`;
  const listed = useGet<Page<Command>>(path ?? null).data?.items ?? [];
  const reported = Object.entries(
    (last?.main.agent === target?.name && feed?.transcript.value?.commands) || {},
  ).map(([name, description]) => ({ name: `/${name}`, description }));
  const theirs = reported.length ? reported : listed;
  const taken = new Set(theirs.map((command) => command.name));
  return [...theirs, ...ownCommands(chat).filter((command) => !taken.has(command.name))];
}

export function completions(commands: Command[], text: string): Command[] {
  if (!/^\/\S*$/.test(text)) return [];
  const typed = text.toLowerCase();
  const rank = ({ name }: Command) => (name === text ? 0 : name.startsWith(typed) ? 1 : 2);
  return commands
    .filter(({ name }) => name.toLowerCase().includes(typed.slice(1)))
    .sort((one, other) => rank(one) - rank(other))
    .slice(0, 8);
}
