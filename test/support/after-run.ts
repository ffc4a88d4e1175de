const chores: (() => void)[] = [];

/** For what several test files share. The chore runs after the last file. */
export function afterRun(chore: () => void) {
  chores.push(chore);
}

export function finishRun() {
  for (const chore of chores.splice(0).reverse()) chore();
}
