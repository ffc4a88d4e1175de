import { EMPTY_IMAGE } from "../model/image-reference";
import type { Container, Pod } from "../model/pod";
import { accountOf, userOf } from "./security";

/**
 * Returns the name or number of the user whose groups must be looked up in the image, if any. The engine does that
 * itself, unless the user comes with a group.
 */
export function accountWithGroup(pod: Pod, container: Container, imageUser: string): string | undefined {
  const user = userOf(pod, container, imageUser) ?? imageUser;
  return user.includes(":") && container.image !== EMPTY_IMAGE ? accountOf(user) : undefined;
}

/** Returns the groups that an image's /etc/group lists the account in. */
export function groupsOf(account: string, passwdFile: string, groupFile: string): number[] {
  const rows = (file: string): string[][] => file.split("\n").map((line) => line.trim().split(":"));
  const name = /^\d+$/.test(account) ? rows(passwdFile).find(([, , uid]) => uid === account)?.[0] : account;
  if (!name) return [];
  return rows(groupFile)
    .filter(([, , gid = "", members = ""]) => /^\d+$/.test(gid) && members.split(",").includes(name))
    .map(([, , gid]) => Number(gid));
}
