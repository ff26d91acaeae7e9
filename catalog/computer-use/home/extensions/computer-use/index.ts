// Declares the desktop tools to Pi. Pi's start pays for every file, so the others load on first use.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import {
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import type { Bridge } from "./bridge.ts";
import type { Choice } from "./choose.ts";

export interface Tool {
  name: string;
  description: string;
  inputSchema: object;
  annotations: ToolDefinition["annotations"];
}

const CATALOG = fileURLToPath(new URL("tools.json", import.meta.url));
const ENGINE = "computer-use-linux";
const PREFIX = "computer_use_linux_";
const LOADER = `${PREFIX}tools`;
const ENABLED_ENTRY = "computer-use-enabled";

const GUIDANCE =
  "Observe first: call get_app_state for one app or window, with include_screenshot: false if the " +
  "tree will do, and read its readiness. Then identify the window, act, and observe again. " +
  "Ask before you send, buy, delete or overwrite anything that the user did not ask for.";

const STRING = { type: "string" };
const IMAGE = object({ type: { const: "image" }, data: STRING, mimeType: STRING });
const OUTPUT = object({
  text: STRING,
  images: { type: "array", items: IMAGE },
  isError: { type: "boolean" },
});

function object(properties: Record<string, object>): object {
  return { type: "object", properties, required: Object.keys(properties) };
}

export default function (pi: ExtensionAPI): void {
  let tools: Tool[];
  try {
    tools = readCatalog();
  } catch (cause) {
    // An extension that throws here stops Pi.
    const notice = `Cannot read ${CATALOG} (${cause}). Run pi-setup-system reinstall.`;
    pi.on("session_start", (_event, ctx) => ctx.ui.notify(notice, "error"));
    return;
  }

  // So does one that declares another's tool while loading, and the makers use the same names.
  let isRegistered = !mayHaveMakersPackage();
  if (isRegistered) register(pi, tools);

  pi.on("session_start", (_event, ctx) => {
    if (!isRegistered) {
      const rival = pi.getAllTools().find((tool) => tool.name === LOADER)?.sourceInfo.source;
      if (rival) {
        const advice = `For those of the computer-use setup, run pi remove ${rival}, then /reload.`;
        return ctx.ui.notify(`The desktop tools come from ${rival}. ${advice}`, "warning");
      }
      register(pi, tools);
      isRegistered = true;
    }
    activate(pi, enabledEarlier(ctx));
    if (ctx.hasUI) noteLegacyEntry(ctx);
  });
  pi.on("session_tree", (_event, ctx) => activate(pi, enabledEarlier(ctx)));
}

function register(pi: ExtensionAPI, tools: Tool[]): void {
  let bridge: Promise<Bridge> | undefined;
  for (const { name, description, inputSchema, annotations } of tools) {
    pi.registerTool({
      name: PREFIX + name,
      label: `Desktop: ${name}`,
      description,
      parameters: inputSchema,
      outputSchema: OUTPUT,
      annotations,
      defaultActive: false,
      executionMode: "sequential",
      async execute(_id, input, signal) {
        bridge ??= import("./bridge.ts").then(({ Bridge }) => new Bridge(CATALOG));
        return (await bridge).call(name, input, signal);
      },
    });
  }
  registerLoader(pi, tools);
  pi.on("session_shutdown", async () => (await bridge)?.close());
}

function mayHaveMakersPackage(): boolean {
  return [getAgentDir(), ".pi"].some((folder) =>
    peek(join(folder, "settings.json"), (text) => text.includes(ENGINE)),
  );
}

/** False if the file is missing or broken, which is for Pi to report. */
function peek(path: string, holds: (text: string) => unknown): boolean {
  try {
    return Boolean(holds(readText(path)));
  } catch {
    return false;
  }
}

function readCatalog(): Tool[] {
  const catalog: Record<"standard" | "shell", { tools: Tool[] }> = JSON.parse(readText(CATALOG));
  const hasShell = process.env.COMPUTER_USE_LINUX_ENABLE_SHELL === "1";
  return [...catalog.standard.tools, ...(hasShell ? catalog.shell.tools : [])];
}

function readText(path: string): string {
  return readFileSync(path, "utf8").replace(/^\uFEFF/, "");
}

function registerLoader(pi: ExtensionAPI, tools: Tool[]): void {
  const names = tools.map((tool) => tool.name);
  pi.registerTool({
    name: LOADER,
    label: "Desktop tools",
    description:
      "Enable tools that see and operate the Linux desktop, from your next turn on. " +
      "With no arguments, enables those that observe.",
    promptSnippet: "Enable Linux desktop tools when a task needs a graphical application",
    parameters: {
      type: "object",
      properties: {
        tools: { type: "array", items: { type: "string", enum: names } },
        query: { type: "string", description: "What you want to do, if unsure which tools" },
      },
      additionalProperties: false,
    },
    directCallError(called, { declared }) {
      if (!called.startsWith(PREFIX) || declared.some((tool) => tool.name === called)) return;
      const name = called.slice(PREFIX.length);
      return names.includes(name)
        ? `${called} is not enabled. Call ${LOADER} with {"tools":["${name}"]} first.`
        : `There is no ${called}. ${LOADER} enables: ${names.join(", ")}.`;
    },
    async execute(_id, choice, _signal, _onUpdate, ctx) {
      const { choose } = await import("./choose.ts");
      const matches = choose(tools, choice as Choice);
      const wanted = matches.map((name) => PREFIX + name);
      const earlier = enabledEarlier(ctx);
      const added = wanted.filter((name) => !earlier.includes(name));
      if (added.length > 0) pi.appendEntry(ENABLED_ENTRY, added);
      activate(pi, wanted);
      return {
        content: [{ type: "text", text: report(wanted, pi.getActiveTools(), names) }],
        details: { matches, added },
      };
    },
  });
}

function report(wanted: string[], active: string[], names: string[]): string {
  if (wanted.length === 0) return `No tool matches. The tools are: ${names.join(", ")}.`;
  const enabled = wanted.filter((name) => active.includes(name));
  const barred = wanted.filter((name) => !active.includes(name));
  const lines = [
    enabled.length > 0 && `Enabled from your next turn on: ${enabled.join(", ")}.\n${GUIDANCE}`,
    barred.length > 0 && `Excluded by Pi's --tools or --exclude-tools: ${barred.join(", ")}.`,
  ];
  return lines.filter(Boolean).join("\n");
}

function enabledEarlier(ctx: ExtensionContext): string[] {
  return ctx.sessionManager
    .getBranch()
    .flatMap((entry) =>
      entry.type === "custom" && entry.customType === ENABLED_ENTRY ? (entry.data as string[]) : [],
    );
}

function activate(pi: ExtensionAPI, names: string[]): void {
  const active = pi.getActiveTools();
  const missing = names.filter((name) => !active.includes(name));
  if (missing.length > 0) pi.setActiveTools([...active, ...missing]);
}

function noteLegacyEntry(ctx: ExtensionContext): void {
  const path = join(getAgentDir(), "mcp.json");
  if (!peek(path, (text) => JSON.parse(text).mcpServers[ENGINE])) return;
  ctx.ui.notify(
    `${path} has a "${ENGINE}" server, which would run beside the desktop tools' own. ` +
      "Remove that one entry, remove pi-mcp-adapter if nothing else needs it, and run /reload.",
    "warning",
  );
}
