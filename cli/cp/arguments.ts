import { Failure } from "../../core/lib/errors";
import { kindNamed } from "../../core/manifests/kinds";

export interface Copy {
  direction: "from-pod" | "to-pod";
  /** The pod's or workload's name as typed, for `findPod`. */
  pod: string;
  namespace?: string;
  remote: string;
  /** `-` is a tar archive on stdin or stdout. */
  local: string;
}

const FORMS = "podwright cp POD:PATH PATH, or podwright cp PATH POD:PATH";
/** A local name with a colon is written `./a:b`. */
const IN_POD = /^([^./:][^:/]*(?:\/[^:/]+)?):(.*)$/s;

export function parseCopy(words: string[]): Copy {
  const [source, destination] = words;
  if (!source || !destination || words.length > 2)
    throw new Failure("usage", `name one source and one destination: ${FORMS}`);
  const [from, to] = [IN_POD.exec(source), IN_POD.exec(destination)];
  if (from && to) {
    const wayOut = "Between pods, pipe an archive: podwright cp A:PATH - | podwright cp - B:FOLDER";
    throw new Failure("usage", `one side must be local; write a local name with a colon as ./NAME. ${wayOut}`);
  }
  const [, name, remote] = from ?? to ?? [];
  if (!name) throw new Failure("usage", `one side must be in a pod: ${FORMS}`);
  if (from && !remote) throw new Failure("usage", `name what to copy: ${name}:PATH`);
  const [prefix = "", pod] = name.split("/");
  return {
    direction: from ? "from-pod" : "to-pod",
    // A name with a slash is kubectl's NAMESPACE/POD, unless its first word is a kind.
    ...(pod && !kindNamed(prefix.toLowerCase().split(".")[0] ?? "") ? { namespace: prefix, pod } : { pod: name }),
    remote: remote || ".",
    local: from ? destination : source,
  };
}
