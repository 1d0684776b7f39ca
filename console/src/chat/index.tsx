import "./chat.css";
import { MessageSquareOff, Network, WifiOff } from "lucide";
import { useEffect, useState } from "preact/hooks";
import { SessionMenu } from "../conversations/menu";
import { renamed, titleOf } from "../conversations/state";
import { may } from "../shell/state";
import type { Feed } from "../transcript/feed";
import { TreePanel } from "../tree/panel";
import { Button, Empty, Icon, Spinner, View } from "../ui";
import { Composer } from "./composer";
import { ChatContext, ChatState, useChat } from "./context";
import { ExternalSignIn, ResumeLast } from "./external";
import { Pending } from "./pending";
import { Plan } from "./plan";
import { RowList } from "./row-list";
import { UndoDialog } from "./undo";

function Writing() {
  return may("run") ? <Composer /> : <p class="note">This token can read, but not start runs.</p>;
}

function Greeting() {
  const { target } = useChat();
  return (
    <div class="stack tight greeting">
      <h2>What shall we work on?</h2>
      <p class="muted">
        <strong>{target?.name}</strong> {target?.description && `· ${target.description}`}
      </p>
      {target?.kind === "external" && (
        <div class="row wrap">
          <ResumeLast agent={target.name} />
          <ExternalSignIn agent={target.name} />
        </div>
      )}
    </div>
  );
}

function NewChat() {
  return (
    <View title="New chat" bare>
      <div class="view-body welcome">
        <div class="column stack">
          <Greeting />
          <Writing />
        </div>
      </div>
    </View>
  );
}

function Conversation({ feed }: { feed: Feed }) {
  const { panel, isUndoing } = useChat();
  const [transcript, session] = [feed.transcript.value, feed.session.value];
  useEffect(() => feed.open(), []);
  useEffect(() => {
    if (renamed.value?.id !== feed.id) return;
    feed.session.value = renamed.value;
    feed.refresh(); // or an earlier one, still under way, would bring the old name back
  }, [renamed.value]);
  useEffect(() => {
    panel.value &&= {}; // another branch has other runs
  }, [transcript]);
  if (feed.error.value) {
    return (
      <View title="Conversation">
        <Empty icon={MessageSquareOff} title="This conversation can't be opened">
          {(feed.error.value as Error).message} <a href="/">Begin a new one.</a>
        </Empty>
      </View>
    );
  }
  const toggle = () => {
    panel.value = panel.value ? null : {};
  };
  const endUndo = () => {
    isUndoing.value = false;
  };
  const actions = (
    <>
      <Button kind="quiet" icon={Network} aria-pressed={Boolean(panel.value)} onClick={toggle}>
        <span class="wide-only">Agent tree</span>
      </Button>
      {session && <SessionMenu session={session} />}
    </>
  );
  return (
    <div class="split">
      <div class="chat">
        <View title={session ? titleOf(session) : "Conversation"} actions={actions} bare>
          {transcript ? (
            <RowList
              key={transcript.key}
              rows={transcript.rows}
              label="Conversation"
              loadEarlier={transcript.watch().earlier ? () => feed.loadEarlier() : undefined}
            >
              <Pending feed={feed} />
            </RowList>
          ) : (
            <div class="view-body">
              <Spinner />
            </div>
          )}
          <div class="column stack tight dock">
            {feed.isOffline.value && (
              <p class="note warn" role="status">
                <Icon of={WifiOff} /> The connection is lost. Trying again…
              </p>
            )}
            {transcript && <Plan transcript={transcript} />}
            <Writing />
          </div>
        </View>
      </div>
      {panel.value && transcript && <TreePanel transcript={transcript} />}
      {isUndoing.value && <UndoDialog path={feed.path} onClose={endUndo} />}
    </div>
  );
}

export function Chat({ id }: { id?: string }) {
  const [chat] = useState(() => new ChatState(id));
  return (
    <ChatContext.Provider value={chat}>
      {chat.feed ? <Conversation feed={chat.feed} /> : <NewChat />}
    </ChatContext.Provider>
  );
}
