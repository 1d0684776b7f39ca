// A client on the official SDK. Arguments: the SDK's folder, then the agent's command.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";

const [sdk, command, ...args] = process.argv.slice(2);
const acp = await import(`${sdk}/dist/v1/stable/acp.js`);
const seen = { updates: [], requests: [], stops: [], exits: [] };
const place = { cwd: process.cwd(), mcpServers: [] };

async function connected(work) {
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const exit = once(child, "exit");
  const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
  const result = await acp
    .client({ name: "test" })
    .onNotification("session/update", ({ params }) => void seen.updates.push(params.update))
    .onRequest("session/request_permission", ({ params }) => {
      seen.requests.push(params.toolCall.title);
      return { outcome: { outcome: "selected", optionId: params.options[0].optionId } };
    })
    .onRequest("elicitation/create", ({ params }) => {
      seen.requests.push(params.message);
      const { oneOf } = params.requestedSchema.properties.db;
      return { action: "accept", content: { db: oneOf[1].const } };
    })
    .connectWith(stream, async (agent) => {
      const clientCapabilities = { elicitation: { form: {} }, session: { notices: {} } };
      await agent.request("initialize", { protocolVersion: 1, clientCapabilities });
      return work(agent);
    });
  child.stdin.end();
  seen.exits.push((await exit)[0]);
  return result;
}

async function prompt(agent, sessionId, text) {
  const request = { sessionId, prompt: [{ type: "text", text }] };
  seen.stops.push((await agent.request("session/prompt", request)).stopReason);
}

await connected(async (agent) => {
  await prompt(agent, (await agent.request("session/new", place)).sessionId, "Go.");
});
await connected(async (agent) => {
  const [{ sessionId }] = (await agent.request("session/list", { cwd: place.cwd })).sessions;
  await agent.request("session/load", { sessionId, ...place });
  await agent.request("session/set_mode", { sessionId, modeId: "plan" });
  await prompt(agent, sessionId, "Again.");
});
console.log(JSON.stringify(seen));
