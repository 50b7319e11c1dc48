import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { machineWith, refusal } from '../../support/machine.ts';

const hopWith = async (config: string, files = {}, settings = {}) => {
  const machine = machineWith({ '.ssh/config': config, ...files }, { PERCENT: '%H' });
  return (await resolveRoute({ hostname: 'a', ...settings }, 'bastion', machine)).paths[0].at(-1);
};
const warningOf = async (config: string) => (await hopWith(config)).configWarning?.cause;
const notesOf = async (config: string, files?, settings?) =>
  (await hopWith(config, files, settings)).configNotes.map(({ text }) => /sets (\w+)/.exec(text)[1]);

describe('a word that is no keyword', () => {
  const errorOf = async (config) => (await refusal(warningOf(config))).cause;

  test.each([
    ['StrictHostKeyCheking yes', 'StrictHostKeyChecking'],
    ['strict-host-key-checking=yes', 'StrictHostKeyChecking'],
    ['RevokedHostKey /k', 'RevokedHostKeys'],
    ['PasswordAuthentification no', 'PasswordAuthentication'],
    ['Prot 2', 'Port'],
    ['IdentifyFile /k', 'IdentityFile'],
  ])('%s is an error that names the keyword that was meant', async (line, meant) => {
    expect(await errorOf(`Host a\n  ${line}`)).toMatch(
      new RegExp(`config, line 2: .*Did you mean ${meant}\\?$`),
    );
  });

  test('is not quoted if it is near none, since it may be a secret', async () => {
    expect(await warningOf('hunter2hunter2')).toMatch(
      /config, line 1: Its first word is not a keyword[^?]*$/,
    );
  });

  test('does no harm if an earlier IgnoreUnknown for the host covers it', async () => {
    expect(await warningOf('IgnoreUnknown Other,strict*\nStrictHostKeyCheking yes')).toBeUndefined();
    expect(await errorOf('Prot 2\nIgnoreUnknown Prot')).toContain('line 1');
    expect(await errorOf('Host b\nIgnoreUnknown Prot\nHost a\nProt 2')).toContain('line 4');
  });

  test("does no harm in another host's block, unless it was meant to end that block", async () => {
    expect(await warningOf('Host b\nProt 2')).toBeUndefined();
    expect(await errorOf('Host b\nHots a\nStrictHostKeyChecking yes')).toContain('Did you mean Host?');
  });

  test('is listed once when the files are read twice, and a long list is cut', async () => {
    expect((await errorOf('Prot 2\nMatch final')).split('\n')).toHaveLength(1);
    expect(await errorOf('Prot 2\n'.repeat(1000))).toMatch(/line 10: [^\n]*\nThere are 990 more/);
  });
});

test('a keyword that the provider lacks is noted only while it is in force', async () => {
  expect(
    await notesOf('BindAddress 10.0.0.1\nSmartcardDevice /lib\nControlPath none\nVerifyHostKeyDNS no'),
  ).toEqual(['BindAddress', 'PKCS11Provider']);
  const fdpass = 'ProxyUseFdpass yes\nProxyCommand nc -F %h %p';
  expect(await notesOf(fdpass)).toEqual(['ProxyUseFdpass']);
  expect(await notesOf(fdpass, {}, { proxy_command: ['nc'] })).toEqual([]);
  expect(await notesOf('GSSAPIAuthentication yes')).toEqual(['GSSAPIAuthentication']);
  expect(await notesOf('', { 'etc/ssh_config': 'GSSAPIAuthentication yes' })).toEqual([]);
});

test('RefuseConnection stops its hosts alone, jump hosts included', async () => {
  const config = 'Host a\n ProxyJump old\nHost old\n RefuseConnection "Use \x1b[31mnew"';
  expect(await refusal(hopWith(config))).toMatchObject({
    code: 'ssh-config-refuses',
    cause: expect.stringMatching(/config, line 4\) applies to old: Use new$/),
  });
  expect((await hopWith(config, {}, { hostname: 'b' })).host).toBe('b');
});

test('UserKnownHostsFile none accepts no new host, unless HCL says otherwise', async () => {
  const policy = async (settings) => (await hopWith('UserKnownHostsFile none', {}, settings)).trust.policy;
  expect(await policy({})).toBe('strict');
  expect(await policy({ host_key_policy: 'accept-new' })).toBe('accept-new');
  expect(await policy({ known_hosts_file: '/k' })).toBe('remember');
});
