// Declares pstack's tools to Pi, and passes each call to `pi-setup-system pstack tool`.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import {
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
} from "@earendil-works/pi-coding-agent";
import { findBinary, Refused } from "./binary.ts";
import { TOOLS } from "./tools.ts";

/** Not a tool: tells the engine that this session has been opened again. */
const REOPENED = "reopened";

/** The command that started this Pi. A standalone build has no script. */
function piCommand(): string[] {
  const script = process.argv[1];
  const isStandalone = !script || /^\/\$bunfs\/|~BUN[\\/]/.test(script);
  return isStandalone ? [process.execPath] : [process.execPath, script];
}

function hasUsedWorkflows({ sessionManager }: ExtensionContext): boolean {
  return sessionManager.getEntries().some((entry) => {
    if (entry.type !== "message" || entry.message.role !== "assistant") return false;
    return entry.message.content.some(
      (block) => block.type === "toolCall" && block.name === "pstack_workflow",
    );
  });
}

export default function (pi: ExtensionAPI): void {
  const engines = new Set<ChildProcess>();

  /** Gives the engine's first line. Each later one says that a workflow has stopped. */
  function ask(tool: string, params: unknown, ctx: ExtensionContext, signal?: AbortSignal) {
    signal?.throwIfAborted();
    const engine = spawn(findBinary(), ["--json", "pstack", "tool", "--attached"], {
      stdio: ["pipe", "pipe", "ignore"],
      windowsHide: true,
    });
    engines.add(engine);
    const call = {
      tool,
      params,
      session: ctx.sessionManager.getSessionId(),
      cwd: ctx.cwd,
      pi: piCommand(),
      agentDir: getAgentDir(),
      model: ctx.model && `${ctx.model.provider}/${ctx.model.id}`,
      thinkingLevel: pi.getThinkingLevel(),
    };
    // The engine ends when this pipe closes, and so cannot outlive Pi.
    engine.stdin.on("error", () => {}).write(`${JSON.stringify(call)}\n`);
    const cancel = () => engine.stdin.write("cancel\n");
    signal?.addEventListener("abort", cancel);

    const tell = (line: string) => {
      if (!engines.has(engine)) return;
      const news = { customType: "pstack", content: `pstack: ${line}`, display: true };
      pi.sendMessage(news, { deliverAs: "followUp", triggerTurn: tool !== REOPENED });
    };
    return new Promise<string>((resolve, reject) => {
      let take = (line: string) => {
        take = tell;
        signal?.removeEventListener("abort", cancel);
        if (line.startsWith('{"state":"refused"')) reject(new Refused(JSON.parse(line)));
        else resolve(line);
      };
      let rest = "";
      engine.stdout.setEncoding("utf8").on("data", (piece: string) => {
        const lines = (rest + piece).split("\n");
        rest = lines.pop() ?? "";
        for (const line of lines) take(line);
      });
      engine.on("error", reject).on("close", (code, killedBy) => {
        engines.delete(engine);
        reject(new Error(`the pstack engine ended with ${code ?? killedBy}; see pstack_context`));
      });
    });
  }

  for (const tool of TOOLS) {
    pi.registerTool({
      ...tool,
      execute: async (_id, params, signal, _onUpdate, ctx) => ({
        content: [{ type: "text", text: await ask(tool.name, params, ctx, signal) }],
        details: {},
      }),
    });
  }

  pi.on("session_start", (_event, ctx) => {
    if (!hasUsedWorkflows(ctx)) return;
    const reopen = async () => ask(REOPENED, {}, ctx);
    // The session may be over by the time this fails, and `ctx` then throws.
    reopen()
      .catch((error: Error) => ctx.ui.notify(`pstack: ${error.message}`, "warning"))
      .catch(() => {});
  });

  pi.on("session_shutdown", async () => {
    const running = [...engines];
    engines.clear();
    for (const engine of running) engine.stdin?.end();
    await Promise.allSettled(running.map((engine) => once(engine, "close")));
  });
}
