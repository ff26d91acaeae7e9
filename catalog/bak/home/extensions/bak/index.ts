import { type ExtensionAPI, getAgentDir } from "@earendil-works/pi-coding-agent";
import { call } from "./binary.ts";

export default function (pi: ExtensionAPI): void {
  pi.registerCommand("bak", {
    description: "Back up and restore sessions",
    handler: async (words, ctx) => {
      const reply = await call(["bak", words, "--target", getAgentDir()]);
      ctx.ui.notify(JSON.stringify(reply), "info");
    },
  });
}
