// Single values as a command prints them.
import { detailOf, TITLES, type Problem } from '../model/problem.ts';

/** For text from elsewhere that stands in a row, so that it cannot pose as a row of its own. */
export function oneLine(text: string): string {
  return text.replace(/\s+/g, ' ');
}

export function json(value: unknown): string {
  return JSON.stringify(value, null, 2);
}

export function describeProblem(problem: Problem): string {
  return `${TITLES[problem.code]}\n\n${detailOf(problem)}`;
}

export function formatBytes(bytes: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power] ?? ''}`;
}

/** `2030-01-31 17:05` in this machine's time zone. */
export function localTime(iso: string): string {
  const at = new Date(iso);
  return new Date(at.getTime() - at.getTimezoneOffset() * 60_000)
    .toISOString()
    .slice(0, 16)
    .replace('T', ' ');
}
