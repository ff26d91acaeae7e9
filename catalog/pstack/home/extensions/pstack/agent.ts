// The engine loads this into each agent: the report tool, and the fence of a read-only profile.

import { realpathSync } from "node:fs";
import { isAbsolute, relative, resolve, sep } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { TSchema } from "typebox";

interface Settings {
  reportSchema: TSchema | null;
  readable: string[] | null;
}

function isInside(root: string, path: string): boolean {
  const way = relative(root, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

export default function (pi: ExtensionAPI): void {
  const { reportSchema, readable }: Settings = JSON.parse(process.env.PSTACK_NODE ?? "{}");
  if (reportSchema) {
    pi.registerTool({
      name: "pstack_report",
      label: "Report",
      description: "Hand in your report. Call it once, by itself, when your work is finished.",
      parameters: reportSchema,
      execute: async (_id, report) => ({
        content: [{ type: "text", text: "The report is in." }],
        details: report,
        terminate: true,
      }),
    });
  }
  if (readable) {
    pi.on("tool_call", ({ toolName, input }, { cwd }) => {
      if (toolName === "pstack_report") return;
      const call = input as { path?: string };
      // This throws for a path that does not exist, and Pi then blocks the call.
      const path = realpathSync.native(resolve(cwd, call.path ?? "."));
      if (!readable.some((root) => isInside(root, path))) {
        return { block: true, reason: `${call.path} is outside the checkout` };
      }
      // Pi gives `~`, `@` and `file:` meanings of its own, so it gets the path that was checked.
      call.path = path;
    });
  }
}
