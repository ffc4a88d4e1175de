import type { Owner } from "../model/container-config";

/** Resolves `USER[:GROUP]` to IDs as the engine does. Each part is a name or a number. */
export function ownerOf(user: string, passwdFile = "", groupFile = ""): Owner {
  const [account = "", group] = user.split(":");
  const row = (file: string, wanted: string): string[] =>
    file
      .split("\n")
      .map((line) => line.split(":"))
      .find(([name, , id]) => name === wanted || id === wanted) ?? [];
  const [, , uid = account, ownGid] = row(passwdFile, account);
  const gid = group ? (row(groupFile, group)[2] ?? group) : ownGid;
  return { uid: Number(uid) || 0, gid: Number(gid) || 0 };
}
