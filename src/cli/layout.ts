// Text in columns and lines, for a terminal.

export function table(rows: readonly (readonly string[])[], indent = ''): string {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  const lineOf = (row: readonly string[]): string =>
    row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return rows.map((row) => (indent + lineOf(row)).trimEnd()).join('\n');
}

export function wrap(text: string, width: number): string[] {
  return text.match(new RegExp(`\\S(.{0,${width - 1}}(?= |$)|\\S*)`, 'g')) ?? [];
}
