// Which tools the loader enables. This is not in the binary, because the loader starts no process.

import type { Tool } from "./index.ts";

export interface Choice {
  tools?: string[];
  query?: string;
}

const OBSERVERS = ["doctor", "list_windows", "focused_window", "get_app_state", "get_tree_page"];
const MAX_MATCHES = 8;
const WEIGHTS = { name: 6, synonym: 4, description: 1 };
const FILLER = new Set(
  "a an and at by for from i in into is it me my of on or that the then this to with".split(" "),
);

const SYNONYMS: Record<string, string> = {
  activate_window: "focus raise switch front foreground",
  click: "mouse button tap select choose menu",
  doctor: "diagnose diagnostics readiness ready health check troubleshoot",
  drag: "mouse drop swipe",
  focused_window: "active current focus which",
  get_app_state: "inspect observe read look see find window dialog tree accessibility element",
  get_tree_page: "more next rest nodes truncated",
  list_apps: "applications programs processes running",
  list_windows: "find open titles which",
  move_window: "position place arrange",
  perform_action: "invoke toggle expand checkbox element",
  press_key: "keyboard shortcut hotkey enter escape tab copy paste",
  resize_window: "size width height maximize bigger smaller",
  run_shell: "command terminal execute launch",
  screenshot: "screen capture image picture look see",
  scroll: "wheel page up down",
  set_value: "fill field form input slider",
  setup_accessibility: "enable repair spi",
  setup_window_targeting: "enable repair gnome extension",
  type_text: "write enter input keyboard fill",
};

/** The named tools, then the best matches of the query. */
export function choose(all: Tool[], { tools = [], query = "" }: Choice): string[] {
  if (tools.length === 0 && query.trim() === "") return OBSERVERS;
  const asked = stems(query);
  const matches = all
    .map((tool) => ({ name: tool.name, score: score(tool, asked) }))
    .filter((match) => match.score > 0)
    .sort((left, right) => right.score - left.score)
    .slice(0, MAX_MATCHES);
  return [...new Set([...tools, ...matches.map((match) => match.name)])];
}

function score({ name, description }: Tool, asked: Set<string>): number {
  const hits = (text: string) => [...stems(text)].filter((stem) => asked.has(stem)).length;
  return (
    WEIGHTS.name * hits(name) +
    WEIGHTS.synonym * hits(SYNONYMS[name] ?? "") +
    WEIGHTS.description * hits(description)
  );
}

/** "typing", "typed" and "types" all give "typ". */
function stems(text: string): Set<string> {
  const words = text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  const stem = (word: string) =>
    word.replace(/(?<=...)(ing|ed|es|e|s)$/, "").replace(/(.)\1$/, "$1");
  return new Set(words.filter((word) => !FILLER.has(word)).map(stem));
}
