// Passes calls to `pi-setup-system computer-use serve`, which runs the engine: a line each way.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { type AgentToolResult, getAgentDir } from "@earendil-works/pi-coding-agent";
import { findBinary } from "./binary.ts";

type Result = AgentToolResult<undefined>;
type Reply = { result: { content: Result["content"]; isError: boolean } } | { failure: string };

const CLOSING_MS = 3000;

export class Bridge {
  readonly #catalog: string;
  #server: Server | undefined;
  #previous: Promise<unknown> = Promise.resolve();

  constructor(catalog: string) {
    this.#catalog = catalog;
  }

  /** Resolves with whatever the tool answered. Rejects without an answer, which stops a script. */
  async call(tool: string, input: unknown, signal?: AbortSignal): Promise<Result> {
    if (process.platform !== "linux") {
      throw new Error(`The desktop tools need Linux, and Pi is running on ${process.platform}.`);
    }
    const turn = this.#previous.then(() => {
      signal?.throwIfAborted();
      if (!this.#server?.isRunning) this.#server = new Server(this.#catalog);
      return this.#server.ask({ call: { tool, arguments: input } }, signal);
    });
    this.#previous = turn.catch(() => {});
    const reply = await turn;
    if ("failure" in reply) throw new Error(reply.failure);
    const { content, isError } = reply.result;
    const structuredContent = {
      text: content.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n"),
      images: content.flatMap((block) => (block.type === "image" ? { ...block } : [])),
      isError,
    };
    return { content, isError, structuredContent, details: undefined };
  }

  async close(): Promise<void> {
    await this.#server?.close();
  }
}

class Server {
  isRunning = true;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #ended: Promise<void>;
  #answer: (line: string) => void = () => {};

  constructor(catalog: string) {
    const binary = findBinary();
    const args = ["computer-use", "serve", "--target", getAgentDir(), "--tools", catalog];
    const child = spawn(binary, args);
    this.#child = child;
    child.stdin.on("error", () => {});

    // Not readline, which also ends a line at U+2028.
    let pending = "";
    child.stdout.setEncoding("utf8").on("data", (piece: string) => {
      pending += piece;
      if (!piece.endsWith("\n")) return;
      this.#answer(pending);
      pending = "";
    });

    const complaint = text(child.stderr).catch(String);
    this.#ended = new Promise<unknown>((resolve) => {
      child.on("error", resolve).on("close", (code, signal) => resolve(code ?? signal));
    }).then(async (status) => {
      this.isRunning = false;
      const failure =
        `${binary} ended (${status}). ${(await complaint).trim()}\n` +
        "The outcome is unknown, and the call was not sent again. " +
        "Call get_app_state before any further action on an element.";
      this.#answer(JSON.stringify({ failure }));
    });
  }

  async ask(request: object, signal?: AbortSignal): Promise<Reply> {
    const send = (message: unknown) => this.#child.stdin.write(`${JSON.stringify(message)}\n`);
    const cancel = () => send("cancel");
    signal?.addEventListener("abort", cancel);
    const line = await new Promise<string>((resolve) => {
      this.#answer = resolve;
      send(request);
    });
    signal?.removeEventListener("abort", cancel);
    return JSON.parse(line);
  }

  /** Pi waits for this with no limit of its own. */
  async close(): Promise<void> {
    const impatience = setTimeout(() => this.#child.kill("SIGKILL"), CLOSING_MS);
    this.#child.stdin.end();
    await this.#ended;
    clearTimeout(impatience);
  }
}
