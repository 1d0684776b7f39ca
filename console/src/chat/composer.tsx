import "./composer.css";
import { ArrowUp, Paperclip, Square } from "lucide";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { api } from "../api/client";
import { useAction } from "../api/hooks";
import { choices } from "../shell/state";
import { Button, ErrorNote, IconButton, isTouch } from "../ui";
import { Attached, useAttaching } from "./attachments";
import { type Command, completions, useCommands } from "./commands";
import { focusPrompt, useChat } from "./context";
import { Pickers } from "./pickers";
import { clear, type Delivery, send } from "./sending";
import { useGrowing } from "./typing";

/** Of the target's commands. Typing a slash finds the rest. */
const MAX_CHIPS = 5;

interface ListProps {
  commands: Command[];
  onPick: (command: Command) => void;
}

function Completions({ commands, onPick, at }: ListProps & { at: number }) {
  return (
    <div id="completions" class="completions" role="listbox" aria-label="Commands">
      {commands.map((command, index) => (
        <button
          key={command.name}
          id={`completion-${index}`}
          type="button"
          role="option"
          tabIndex={-1}
          aria-selected={index === at}
          onClick={() => onPick(command)}
        >
          <code>{command.name}</code>
          <span class="muted clip">{command.description}</span>
        </button>
      ))}
    </div>
  );
}

function Chips({ commands, onPick }: ListProps) {
  return (
    <ul class="plain row chips" aria-label="Commands">
      {commands
        .filter((command, at) => command.run || at < MAX_CHIPS)
        .map((command) => (
          <li key={command.name}>
            <button
              type="button"
              class="chip"
              title={command.description}
              onClick={() => onPick(command)}
            >
              {command.name}
            </button>
          </li>
        ))}
    </ul>
  );
}

export function Composer() {
  const chat = useChat();
  const { draft, target, activeRunId, steerable: canSteer } = chat;
  const { text, files } = draft.now;
  const box = useGrowing(text);
  const chooser = useRef<HTMLInputElement>(null);
  const [sending, steering] = [useAction(), useAction()];
  const attaching = useAttaching();
  const commands = useCommands(chat);
  const [choice, setChoice] = useState<number | null>(0);
  const offered = choice === null ? [] : completions(commands, text);
  const at = Math.min(choice ?? 0, offered.length - 1);
  const isReady =
    (text.trim() || files.length > 0 || target?.kind === "graph") && !attaching.underWay.length;
  useLayoutEffect(() => {
    if (!isTouch.matches) focusPrompt();
  }, []);

  const submit = (how: Delivery) => {
    if (!isReady) return;
    const [, name, argument = ""] = /^(\/\S+)\s*(.*)$/s.exec(text.trim()) ?? [];
    const own = commands.find((command) => command.name === name)?.run;
    sending.run(async () => {
      if (!own) return send(chat, how);
      await own(argument);
      clear(chat, { text, files: [] });
    });
    focusPrompt();
  };
  const stop = () => {
    steering.run(() => api.post(`/v1/runs/${activeRunId}/cancel`));
    focusPrompt();
  };
  const changeMode = (permissionMode: string) =>
    activeRunId && steering.run(() => api.post(`/v1/runs/${activeRunId}/mode`, { permissionMode }));
  const complete = ({ name }: Command) => {
    draft.set({ text: `${name} ${text.replace(/^\/\S*\s*/, "")}` });
    focusPrompt();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const { key, shiftKey, altKey, isComposing } = event;
    const command = offered[at];
    if (isComposing || shiftKey) return;
    if (command && (key === "ArrowDown" || key === "ArrowUp")) {
      setChoice((at + (key === "ArrowDown" ? 1 : offered.length - 1)) % offered.length);
    } else if (command && (key === "Tab" || (key === "Enter" && command.name !== text))) {
      complete(command);
    } else if (command && key === "Escape") setChoice(null);
    else if (key === "Escape" && activeRunId) stop();
    else if (key === "Enter" && !isTouch.matches) submit(altKey ? "follow-up" : "steer");
    else return;
    event.preventDefault();
  };
  const onPaste = (event: ClipboardEvent) => {
    const pasted = event.clipboardData;
    // A copy from a document has its text, and also a picture of it.
    if (!pasted?.files.length || (pasted.types.includes("text/html") && pasted.getData("text")))
      return;
    event.preventDefault();
    attaching.add(pasted.files);
  };

  const limit = (choices.value?.maxAttachmentBytes ?? 0) / 1e6;
  const hint = canSteer ? "Steer it now, or follow up afterwards" : `Message ${target?.name ?? ""}`;
  return (
    <div class="stack tight composing">
      {sending.busy && text.startsWith("/compact") && (
        <p class="aside" role="status">
          Summarising the older messages…
        </p>
      )}
      <ErrorNote error={sending.error} retry={() => submit("steer")} />
      <ErrorNote error={steering.error || attaching.error} />
      <div class={attaching.isDragging ? "composer dropping" : "composer"}>
        {offered.length > 0 && <Completions commands={offered} at={at} onPick={complete} />}
        <Attached underWay={attaching.underWay} />
        <textarea
          ref={box}
          id="prompt"
          rows={1}
          dir="auto"
          aria-label="Message"
          aria-autocomplete="list"
          aria-controls={offered.length ? "completions" : undefined}
          aria-activedescendant={offered.length ? `completion-${at}` : undefined}
          placeholder={attaching.isDragging ? "Drop the files to attach them" : hint}
          value={text}
          onInput={(event) => {
            draft.set({ text: event.currentTarget.value });
            setChoice(0);
          }}
          onKeyDown={onKeyDown}
          onPaste={onPaste}
        />
        <div class="row tools">
          <IconButton
            icon={Paperclip}
            label={`Attach files, up to ${limit} MB`}
            onClick={() => chooser.current?.click()}
          />
          <input
            ref={chooser}
            type="file"
            multiple
            hidden
            onChange={({ currentTarget: input }) => {
              attaching.add(input.files ?? []);
              input.value = "";
            }}
          />
          <Pickers onMode={changeMode} />
          <div class="row sending">
            {canSteer && isReady && (
              <Button
                small
                title="Read once it has answered (Alt+Enter)"
                onClick={() => submit("follow-up")}
              >
                Follow up
              </Button>
            )}
            {activeRunId && isReady && (
              <Button small kind="primary" busy={sending.busy} onClick={() => submit("steer")}>
                {canSteer ? "Steer" : "Queue"}
              </Button>
            )}
            {activeRunId ? (
              <IconButton class="round stop" icon={Square} label="Stop" onClick={stop} />
            ) : (
              <IconButton
                class="round"
                kind="primary"
                icon={ArrowUp}
                label="Send"
                busy={sending.busy}
                disabled={!isReady}
                onClick={() => submit("steer")}
              />
            )}
          </div>
        </div>
      </div>
      <Chips commands={commands} onPick={complete} />
    </div>
  );
}
