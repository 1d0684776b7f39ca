import { useState } from "preact/hooks";
import { Badge, Button } from "../ui";
import { Card, Editor, Entries } from "./entries";
import { Text, useForm } from "./fields";
import { commandLine, ProgramFields, programDraft, programValues } from "./program";
import { SignInMethods, testAgent } from "./sign-in";
import { type ExternalAgent, load, type Overview } from "./store";
import { useTrial } from "./trial";

function AgentCard({ agent, onEdit }: { agent: ExternalAgent; onEdit: () => void }) {
  const test = useTrial();
  return (
    <Card
      kind="agents"
      item={agent}
      summary={commandLine(agent)}
      badges={agent.authMethod && <Badge>Signs in by {agent.authMethod}</Badge>}
      actions={
        !agent.fault && (
          <Button small busy={test.busy} onClick={() => test.start(() => testAgent(agent.name))}>
            Test
          </Button>
        )
      }
      onEdit={onEdit}
    >
      {agent.description && <p class="small">{agent.description}</p>}
      {!test.busy && <SignInMethods agent={agent.name} test={test} onSignedIn={load} />}
    </Card>
  );
}

function AgentEditor(props: { shown: Overview; agent?: ExternalAgent; onClose: () => void }) {
  const { shown, agent, onClose } = props;
  const { form, bind } = useForm({
    name: agent?.name ?? "",
    ...programValues(agent),
    workspaceRoot: agent?.workspaceRoot ?? "",
    description: agent?.description ?? "",
    authMethod: agent?.authMethod ?? "",
  });
  const { workspaceRoot, description, authMethod } = form;
  return (
    <Editor
      title={agent ? `Edit ${agent.name}` : "Add an external agent"}
      kind="agents"
      name={form.name}
      opened={agent}
      current={shown.agents.items.find((one) => one.revision && one.name === form.name)}
      draft={{ ...programDraft(form, agent), workspaceRoot, description, authMethod }}
      onClose={onClose}
    >
      {!agent && <Text label="Name" required autofocus {...bind("name")} />}
      <ProgramFields bind={bind} />
      <Text label="Workspace root" placeholder="The run's folder" {...bind("workspaceRoot")} />
      <Text label="Description" placeholder="What it is good for" {...bind("description")} />
      {agent?.authMethod && <Text label="Sign-in method" {...bind("authMethod")} />}
    </Editor>
  );
}

export function ExternalAgents({ shown }: { shown: Overview }) {
  const [editing, setEditing] = useState<{ agent?: ExternalAgent } | null>(null);
  return (
    <>
      <Entries
        title="External agents"
        about="Programs that speak ACP. They run as you, outside Ergo's gate and sandbox, so add only those that you trust."
        listing={shown.agents}
        adding="Add an agent"
        onAdd={shown.local ? () => setEditing({}) : undefined}
      >
        {shown.agents.items.map((agent) => (
          <AgentCard
            key={`${agent.source} ${agent.name}`}
            agent={agent}
            onEdit={() => setEditing({ agent })}
          />
        ))}
      </Entries>
      {editing && <AgentEditor shown={shown} {...editing} onClose={() => setEditing(null)} />}
    </>
  );
}
