import {
  KEYWORD_ALIASES,
  KEYWORD_GROUPS,
  type KeywordGroup,
} from '../../src/settings/ssh-config/keywords.ts';

const HEADING = '\n## Keywords\n';

const code = (name: string): string => `\`${name}\``;

function rowsOf(status: KeywordGroup['status']): string {
  const cellsOf = (group: KeywordGroup): string[] => [
    group.names.map(code).join(', '),
    ...(group.status === 'unavailable' ? [whenNamed(group)] : []),
    group.note,
  ];
  return KEYWORD_GROUPS.filter((group) => group.status === status)
    .map((group) => `| ${cellsOf(group).join(' | ')} |`)
    .join('\n');
}

function whenNamed({ stage, onByDistributions }: KeywordGroup & { status: 'unavailable' }): string {
  const when =
    stage === 'login'
      ? 'The login fails'
      : stage === 'host key'
        ? 'A host key is refused or new'
        : 'The dial fails';
  return onByDistributions ? `${when}, and your own ssh_config sets it` : when;
}

/** Replaces a page's last section, "Keywords", with the table that the provider acts on. */
export function withKeywords(page: string): string {
  const start = page.indexOf(HEADING);
  if (start === -1) throw new Error('The page on ssh_config has no section "Keywords".');
  const aliases = Object.entries(KEYWORD_ALIASES).map(([name, usual]) => `${code(name)} as ${code(usual)}`);
  return `${page.slice(0, start)}${HEADING}
<!-- From here on, written by "npm run docs" from src/settings/ssh-config/keywords.ts. -->

These are all keywords of OpenSSH 10.5, and those that Apple, Debian and Red Hat add.

### Honoured

| Keywords | Notes |
|---|---|
${rowsOf('honoured')}

### Not available

These can make ssh succeed where the provider fails. The message then names the keyword, with its file and line.

| Keywords | Named when | Instead |
|---|---|---|
${rowsOf('unavailable')}

### Harmless to ignore

| Keywords | Why |
|---|---|
${rowsOf('harmless')}

### Other names

The provider reads ${aliases.join(', ')}.
`;
}
