import { parseArguments } from '../../../src/cli/arguments.ts';
import { check } from '../../../src/cli/check.ts';
import { routeArgumentsOf } from '../../../src/cli/route-arguments.ts';
import { optionFor } from '../../../src/cli/setting-options.ts';
import { BASTION_ATTRIBUTES } from '../../../src/settings/bastion-attributes.ts';
import { attributesOf, LEG_BLOCKS } from '../../../src/settings/leg-blocks.ts';

const routeOf = (...args) => routeArgumentsOf({ ...parseArguments(check, args), print() {}, warn() {} });

function leavesOf(attributes, prefix = '') {
  return Object.entries(attributes).flatMap(([name, { type, sensitive }]: [string, never]) =>
    ['block', 'blocks'].includes(type['nesting'])
      ? leavesOf(type['attributes'], `${prefix}${name}.${type['nesting'] === 'blocks' ? '0.' : ''}`)
      : [{ setting: prefix + name, sensitive }],
  );
}

test('every setting has an option, but for secrets and what HOST gives', () => {
  const settings = leavesOf({ ...BASTION_ATTRIBUTES, ...attributesOf(LEG_BLOCKS) });
  const without = settings.filter(({ setting }) => !(optionFor(setting).slice(2) in check.options));
  const expected = settings.filter(
    ({ setting, sensitive }) =>
      (sensitive && setting !== 'proxy_url') || ['hostname', 'port', 'username', 'linger'].includes(setting),
  );
  expect(without).toEqual(expected);
  expect(without.map(({ setting }) => setting)).toEqual(expect.arrayContaining(['password', 'private_key']));
});

test.each([
  [['me@corp@[::1]:2222'], { hostname: '[::1]', port: 2222, username: 'me@corp' }],
  [['me@-'], { username: 'me' }],
  [['-', '--no-agent'], { use_agent: false }],
  [['-', '--no-use-agent', '--retry-login'], { use_agent: false, retry_login: true }],
  [['-', '--via', 'a,me@b:2'], { via: [{ hostname: 'a' }, { hostname: 'b', port: 2, username: 'me' }] }],
  [['-', '--proxy-command', '["a"]', '--proxy-command', '["b","c,d"]'], { proxy_command: ['b', 'c,d'] }],
  [
    ['-', '--fallback-hostnames', '[::1]:22,b', '--fallback-hostnames', '["c"]'],
    { fallback_hostnames: ['[::1]:22', 'b', 'c'] },
  ],
])('%j are the settings %j', (args, settings) => {
  expect(routeOf(...args).bastion.settings).toEqual(settings);
});

test('access and direct describe the machine, and are no part of the route', () => {
  const { settings, machine } = routeOf('a', '--access', 'user', '--no-direct').bastion;
  expect({ settings, machine }).toEqual({
    settings: { hostname: 'a' },
    machine: { access: 'user', direct: false },
  });
});

describe('--from-env', () => {
  const ROLE = 'arn:aws:iam::111122223333:role/a';
  beforeAll(
    () =>
      void Object.assign(process.env, {
        TEST_SECRET: 'hunter2',
        TEST_ROLE: `${ROLE}2`,
        TEST_MAP: '{"A":"1,2"}',
      }),
  );

  test('gives a secret to a hop, and a map to a command', () => {
    const args = ['--from-env', 'via.0.password=TEST_SECRET', '--from-env', 'command_env=TEST_MAP'];
    expect(routeOf('b', '--via', 'a', ...args).bastion.settings).toEqual({
      hostname: 'b',
      via: [{ hostname: 'a', password: 'hunter2' }],
      command_env: { A: '1,2' },
    });
  });

  test('gives settings to repeated blocks, of which options set the first', () => {
    const args = ['--aws-ssm-instance-id', 'i-0123456789abcdef0', '--aws-ssm-assume-role-role-arn', ROLE];
    const later = ['1.role_arn=TEST_ROLE', 'external_id=TEST_SECRET'].flatMap((text) => [
      '--from-env',
      `aws_ssm.assume_role.${text}`,
    ]);
    expect(routeOf('-', ...args, ...later).bastion.settings.aws_ssm.assume_role).toEqual([
      { role_arn: ROLE, external_id: 'hunter2' },
      { role_arn: `${ROLE}2` },
    ]);
  });

  test.each([
    ['aws_ssm.assume_role.1.external_id=TEST_SECRET', 'skips a block'],
    ['password=hunter2', 'empty or not set'],
    ['hunter2', 'the name of a setting'],
    ['__proto__.password=TEST_SECRET', 'the name of a setting'],
    ['via.1.password=TEST_SECRET', 'no hop'],
    ['command_env=TEST_SECRET', 'KEY=VALUE'],
  ])('refuses %s without repeating a secret', (text, message) => {
    const parse = () => routeOf('b', '--via', 'a', '--from-env', text);
    expect(parse).toThrow(message);
    expect(parse).not.toThrow('hunter2');
  });
});
