import { Failure } from "../core/lib/errors";

type Labels = Record<string, string> | undefined;
export type Selector = (labels: Labels) => boolean;

const NAME = "[A-Za-z0-9](?:[-\\w.]*[A-Za-z0-9])?";
const KEY = `(?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/)?${NAME}`;
const VALUE = new RegExp(`^(?:${NAME})?$`);
const PRESENCE = new RegExp(`^(!?)\\s*(${KEY})$`);
const COMPARISON = new RegExp(`^(${KEY})\\s*(==|!=|=|>|<)\\s*(.*)$`, "s");
const MEMBERSHIP = new RegExp(`^(${KEY})\\s+(in|notin)\\s*\\((.*)\\)$`, "s");
const COMMA_OUTSIDE_BRACKETS = /,(?![^()]*\))/;

/** A Kubernetes label selector, as `kubectl -l` takes it. The empty one matches everything. */
export function parseSelector(text: string): Selector {
  if (text.trim() === "") return () => true;
  const requirements = text.split(COMMA_OUTSIDE_BRACKETS).map((part) => {
    const requirement = parseRequirement(part.trim());
    if (requirement) return requirement;
    throw new Failure(
      "usage",
      `cannot read "${part.trim()}" in the selector "${text}". ` +
        "Write key=value, key!=value, key, !key, 'key in (a,b)', 'key notin (a,b)', 'key>1' or 'key<9', joined by commas.",
    );
  });
  return (labels) => requirements.every((holds) => holds(labels));
}

function parseRequirement(text: string): Selector | undefined {
  const [, negated, present] = PRESENCE.exec(text) ?? [];
  if (present) return (labels) => (labelValue(labels, present) === undefined) === (negated === "!");

  const [, key, operator, operand = ""] = MEMBERSHIP.exec(text) ?? COMPARISON.exec(text) ?? [];
  if (!key) return undefined;
  if (operator === ">" || operator === "<") {
    const bound = wholeNumber(operand);
    if (Number.isNaN(bound)) return undefined;
    return (labels) => Math.sign(wholeNumber(labelValue(labels, key)) - bound) === (operator === ">" ? 1 : -1);
  }
  const values = operand.split(",").map((value) => value.trim());
  if (!values.every((value) => VALUE.test(value))) return undefined;
  const wanted = operator !== "!=" && operator !== "notin";
  return (labels) => values.some((value) => value === labelValue(labels, key)) === wanted;
}

function labelValue(labels: Labels, key: string): string | undefined {
  return labels && Object.hasOwn(labels, key) ? labels[key] : undefined;
}

function wholeNumber(text = ""): number {
  return /^\d+$/.test(text) ? Number(text) : Number.NaN;
}

/** Refuses names together with `-l` or `-A`. */
export function refuseMixedSelection(names: string[], flags: { selector?: string; "all-namespaces": boolean }): void {
  if (names.length === 0) return;
  if (flags.selector !== undefined) throw new Failure("usage", "give either names or -l, not both.");
  if (flags["all-namespaces"]) throw new Failure("usage", "a name belongs to one namespace. Use -n instead of -A.");
}
