import { objectLabel } from "../../manifests/kinds";
import type { ObjectName } from "../../model/pod";
import type { RouteObjects } from "../plan";
import { need, secretTexts } from "./lookup";
import { closeRoute } from "./problem";

export type AuthType = "basicAuth" | "digestAuth";

const LINES: Record<AuthType, { pattern: RegExp; form: string }> = {
  basicAuth: { pattern: /^[^:]+:[^:]+$/, form: "NAME:HASH, as htpasswd writes them" },
  digestAuth: { pattern: /^[^:]+:[^:]*:[^:]+$/, form: "NAME:REALM:HASH, as htdigest writes them" },
};

/**
 * usersIn returns the users of a Secret as Traefik takes them. The Secret holds a password file under its only key, or
 * under `auth` or `users`, or it is of the type `kubernetes.io/basic-auth`. With `isMap`, each key is a user's name.
 */
export function usersIn(objects: RouteObjects, name: ObjectName, type: AuthType, isMap = false): string[] {
  const texts = secretTexts(objects, name);
  let lines: string[];
  if (need(objects, "Secret", name).type === "kubernetes.io/basic-auth" && texts.get("password")) {
    const hash = new Bun.CryptoHasher("sha1").update(texts.get("password") ?? "").digest("base64");
    lines = [`${texts.get("username") ?? ""}:{SHA}${hash}`];
  } else if (isMap) lines = [...texts].map(([user, hash]) => `${user}:${hash}`);
  else
    lines = (texts.size === 1 ? [...texts.values()].join("") : (texts.get("auth") ?? texts.get("users") ?? "")).split(
      "\n",
    );
  const users = lines.map((line) => line.trim()).filter((line) => line !== "" && !line.startsWith("#"));
  const { pattern, form } = LINES[type];
  if (users.length > 0 && users.every((line) => pattern.test(line))) return users;
  return closeRoute(`the ${objectLabel("Secret", name)} is not a list of users. Give it one key with lines of ${form}`);
}
