import { frontDoorPart } from "../ingress/part";
import type { FrontDoorSetup } from "../model/route";
import type { Catalog } from "../sources/catalog";

/** systemPartsOf lists the parts that follow from the node's settings. `objects.ts` adds the name server's. */
export function systemPartsOf({ frontDoor }: { frontDoor: FrontDoorSetup }): Catalog["systemParts"] {
  return [frontDoorPart(frontDoor)];
}
