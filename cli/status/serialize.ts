export type DataFormat = "json" | "yaml";

// Neither format's writer escapes these, yet terminals obey some and YAML readers refuse or fold others.
const TREACHEROUS = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069\ufeff\ufffe\uffff]/g;
// kubectl reads more as a number than YAML 1.1 does, once it has dropped the underscores.
const NUMBER_FOR_KUBECTL = /^[-+]?(0[box][-+]?[\da-f]+|\d*\.?\d*(e[-+]?\d+)?)$/i;
// Readers disagree on blocks that begin with white space or hold tabs.
const AWKWARD_SPACE = /^\s|\t/;

export function toJson(value: unknown, indent = 4): string {
  return escapeTreacherous(JSON.stringify(value, null, indent));
}

/** Writes JSON or YAML that kubectl reads back as the same value, with no final line break. */
export async function serialize(value: unknown, format: DataFormat): Promise<string> {
  if (format === "json") return toJson(value);
  const { Document, visit } = await import("yaml");
  const document = new Document(value, {
    version: "1.1",
    aliasDuplicateObjects: false,
    // With the merge tag, the string "<<" is never quoted.
    customTags: (tags) => tags.filter((tag) => typeof tag === "string" || !tag.tag.endsWith(":merge")),
    merge: false,
  });
  visit(document, {
    Scalar(_key, scalar) {
      if (typeof scalar.value === "string" && needsQuotes(scalar.value)) scalar.type = "QUOTE_DOUBLE";
    },
  });
  const text = document.toString({ indentSeq: false, lineWidth: 0, doubleQuotedAsJSON: true, directives: false });
  return escapeTreacherous(text).replace(/\n$/, "");
}

function needsQuotes(text: string): boolean {
  const special = text === "<<" || text.search(TREACHEROUS) >= 0 || AWKWARD_SPACE.test(text);
  return special || NUMBER_FOR_KUBECTL.test(text.replaceAll("_", ""));
}

function escapeTreacherous(text: string): string {
  return text.replace(TREACHEROUS, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
