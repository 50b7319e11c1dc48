import { parsePsRow } from '../../../src/system/processes/macos.ts';
import { identify, isStillRunning } from '../../../src/system/processes/processes.ts';
import { parseProcessReport, splitWindowsArguments } from '../../../src/system/processes/windows.ts';
import { parseTerraformCommand } from '../../../src/provider/terraform-command.ts';
import { parseStat } from '../../../src/system/proc.ts';

// The macOS and Windows samples are written from the tools' documented formats, not captured there.

test('a process is the same only with the same start time', async () => {
  const self = await identify(process.pid);
  expect(await isStillRunning(self)).toBe(true);
  expect(await isStillRunning({ ...self, startedAt: `${self.startedAt}0` })).toBe(false);
});

test('Linux: a name with spaces and parentheses does not shift the fields', () => {
  const stat = '42 (terra) R (form) Z 7 42 42 0 -1 4194560 1 0 0 0 1 1 0 0 20 0 9 0 123456 1000 10 0\n';
  expect(parseStat(stat)).toEqual({
    parentPid: 7,
    groupId: 42,
    terminalNumber: 0,
    isInBackground: false,
    startedAt: '123456',
    zombie: true,
    stopped: false,
  });
  expect(parseStat('')).toBeUndefined();
});

describe('macOS', () => {
  const files = new Set(['tfplan', 'my plans/prod 1.tfplan', 'prod.tfvars']);
  const read = (args, state = 'S+') =>
    parsePsRow(`  501 ${state}   Fri Dec  5 09:03:07 2025     ${args}\n`, (path) => files.has(path));

  test('reads the parent, the start time and the state', () => {
    expect(read('terraform')).toMatchObject({
      parentPid: 501,
      startedAt: 'Fri Dec  5 09:03:07 2025',
      zombie: false,
    });
    expect(read('(terraform)', 'Z+').zombie).toBe(true);
    expect(parsePsRow('')).toBeUndefined();
  });

  test.each([
    ['terraform apply tfplan', 'apply', 'tfplan'],
    [
      '/Users/a b/bin/terraform -chdir=envs/my prod apply -auto-approve my plans/prod 1.tfplan',
      'apply',
      'my plans/prod 1.tfplan',
    ],
    ['/Users/me/my test tools/terraform -chdir=a plan b apply tfplan', 'apply', 'tfplan'],
    ['terraform plan -out tfplan', 'plan', undefined],
    ['tofu apply -lock-timeout 5m tfplan', 'apply', 'tfplan'],
    ['terraform apply -var-file prod.tfvars', 'apply', undefined],
    ['terraform apply -var greeting=hello world -var=other=a b', 'apply', undefined],
    ['terraform show tfplan', 'show', undefined],
  ])('%s', (args, name, planFile) => {
    expect(parseTerraformCommand(read(args).argv(), {})).toMatchObject({ name, planFile });
  });
});

describe('Windows', () => {
  const report = (line) => `5120\r\n134094517870000000\r\n${Buffer.from(line).toString('base64')}\r\n`;

  test('reads the parent, the start time and a plan file with spaces and accents', () => {
    const facts = parseProcessReport(
      report('"C:\\Program Files\\terraform.exe" -chdir="C:\\my infra" apply "é plan.bin"'),
    );
    expect(facts).toMatchObject({ parentPid: 5120, startedAt: '134094517870000000' });
    expect(parseTerraformCommand(facts.argv(), {})).toMatchObject({ name: 'apply', planFile: 'é plan.bin' });
  });

  test('a process that is gone, or whose command line is hidden', () => {
    expect(parseProcessReport('')).toBeUndefined();
    expect(parseProcessReport(report('')).argv()).toEqual([]);
  });

  test.each([
    ['a  b\tc', ['a', 'b', 'c']],
    [String.raw`"a b\\" c\\d`, ['a b\\', 'c\\\\d']],
    [String.raw`-var=x=\"y\" \\\"z`, ['-var=x="y"', '\\"z']],
    ['"" "a""b c', ['', 'a"b', 'c']],
  ])('splits %s', (line, args) => {
    expect(splitWindowsArguments(line)).toEqual(args);
  });
});
