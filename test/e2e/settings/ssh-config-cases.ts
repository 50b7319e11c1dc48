import { userInfo } from 'node:os';
import type { HopSettings } from '../../../src/model/bastion-settings.ts';

/** A name, the text of ~/.ssh/config, the hosts to look up (default `a`), and more files in ~/.ssh. */
export type Case = [
  name: string,
  config: string,
  hosts?: (string | HopSettings)[],
  files?: Record<string, string>,
];

const me = userInfo().username;

const syntax: Case[] = [
  ['an empty file', ''],
  ['comments and blank lines', '# Port 1\n\n   # Port 2\nHost a # b\n\n  Port 3 # 4\n', ['a', 'b']],
  ['keywords in any case', 'HOST a\n hostNAME x\n pOrT 2\n IDENTITIESONLY Yes'],
  ['equals signs', 'Host=a\nPort = 2\nUser= u\nHostName =x'],
  ['tabs', 'Host\ta\tb\n\tPort\t2\t\n', ['b']],
  ['CRLF', 'Host a\r\n Port 2\r\n ProxyCommand nc %h %p\r\n'],
  ['quotes', `Host "a"\n User "John Doe"\n IdentityFile '/k/a b'\n IdentityFile /k/"c d"/e\n "Port" 2`],
  ['escapes', 'IdentityFile /k/a\\ b\nIdentityFile /k/a\\b\nIdentityFile "/k/a\\ b"\nUser DOMAIN\\user'],
  ['a hash inside a word', 'User me#target\nIdentityFile "/k/a #b"'],
  [
    'keywords that do not matter',
    'ForwardAgent yes\nControlMaster auto\nSendEnv LANG LC_*\nLocalForward 1 x:2\nPort 2',
  ],
  [
    'the keywords that restrict the login',
    `PubkeyAuthentication unbound\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nBatchMode yes
     PreferredAuthentications password,publickey\nNumberOfPasswordPrompts 1\nKbdInteractiveDevices pam`,
  ],
  [
    'old names of those keywords',
    'ChallengeResponseAuthentication no\nDSAAuthentication no\nPubkeyAuthentication yes',
  ],
  ['RequiredRSASize', 'Host a\n RequiredRSASize 3072\nHost b\n RequiredRSASize 512', ['a', 'b']],
  [
    'RevokedHostKeys',
    'Host a\n RevokedHostKeys none\nHost *\n RevokedHostKeys /%h/${STAGE} ~/krl',
    ['a', 'b'],
  ],
  ['IgnoreUnknown', 'IgnoreUnknown UseKeychain\nUseKeychain yes\nPort 2'],
];

const hosts: Case[] = [
  ['the first value wins', 'Host a\n Port 2\n Port 3\nHost *\n Port 4\n User u', ['a', 'b']],
  ['settings above the first Host', 'Port 2\nHost a\n Port 3\n User u', ['a', 'b']],
  [
    'wildcards',
    'Host *.prod db?\n Port 2\nHost *a*b*\n Port 3',
    ['x.prod', 'prod', 'db1', 'db12', 'xaxbx', 'ba'],
  ],
  ['negation', 'Host *.prod !db.prod\n Port 2\nHost !a\n Port 3', ['x.prod', 'db.prod', 'b']],
  ['Host minds case', 'Host Prod\n Port 2\nHost prod\n Port 3', ['Prod', 'prod', 'PROD']],
  ['a comma does not separate Host patterns', 'Host a,b\n Port 2', ['a', 'b']],
  ['a dot and brackets are plain', 'Host a.c [ab]\n Port 2', ['abc', 'a']],
  ['Host does not see HostName', 'Host a\n HostName b\nHost b\n Port 2'],
  ['%h in HostName', 'Host *\n HostName %h.Example.COM', ['a', 'B']],
  [
    'addresses',
    'Host 10.0.*\n Port 2\nHost six\n HostName fd00::1\nHost fd00:*\n Port 3',
    ['10.0.0.1', 'six', 'fd00::2'],
  ],
  ['a given port and user win', 'Port 2\nUser u', [{ hostname: 'a', port: 3, username: 'v' }]],
];

const matches: Case[] = [
  ['Match all', 'Host b\n Port 2\nMatch all\n Port 3', ['a', 'b']],
  ['Match host sees HostName', 'Host a\n HostName %h.prod\nMatch host *.prod\n Port 2', ['a', 'b']],
  ['Match host ignores case', 'Match host A,b\n Port 2', ['a', 'B', 'c']],
  [
    'Match originalhost',
    'Host a\n HostName b\nMatch originalhost b\n Port 2\nMatch originalhost a\n Port 3',
    ['a', 'b'],
  ],
  ['Match with a negated pattern', 'Match host *,!b\n Port 2\nMatch host !a\n Port 3', ['a', 'b']],
  ['Match with a negated criterion', 'Match !host a\n Port 2\nMatch !host *,!a\n Port 3', ['a', 'b']],
  ['Match user', 'Host a\n User u\nMatch user u,v\n Port 2', ['a', 'b', { hostname: 'b', username: 'v' }]],
  ['Match user falls back on the local user', `Match user ${me}\n Port 2`],
  ['Match localuser', `User u\nMatch localuser u\n Port 2\nMatch localuser ${me}\n Port 3`],
  [
    'Match needs every criterion',
    'User u\nMatch host a user v\n Port 2\nMatch host a user u\n Port 3',
    ['a', 'b'],
  ],
  ['Match with equals signs', 'Match host=a\n Port 2\nMatch=originalhost=b\n Port 3', ['a', 'b']],
  ['Match exec', 'Match exec false\n Port 2\nMatch exec "exit 0"\n Port 3\nMatch !exec false\n User u'],
  [
    'Match exec with tokens',
    'HostName x\nPort 2\nUser u\nMatch exec "test %h-%n-%p-%r-%k = x-a-2-u-x"\n IdentitiesOnly yes',
    ['a', 'b'],
  ],
  ['Match exec with the environment', `Match exec "test $STAGE = prod"\n Port 2`],
  ['Match final', 'Match final host x\n Port 2\nHost a\n HostName x', ['a', 'b']],
  [
    'the final pass gives Host the real name',
    'Host a\n HostName X\nHost x\n Port 2\n IdentityFile /k\nMatch final all',
  ],
  ['the final pass repeats no IdentityFile', 'IdentityFile /k\nMatch final\n IdentityFile /l'],
  ['the final pass cannot rename the host', 'Match final\n HostName x\n Port 2'],
  ['Match !final', 'Host a\n HostName x\nHost x\n User u\nMatch !final\n Port 2'],
  ['Match canonical alone never holds', 'Match canonical\n Port 2\nMatch !canonical\n User u'],
  [
    'Match canonical with CanonicalizeHostname',
    'CanonicalizeHostname yes\nMatch canonical all\n Port 2',
    ['127.0.0.1'],
  ],
  ['Match tagged', 'Host a\n Tag prod\nMatch tagged *\n Port 2\nMatch tagged ""\n Port 3', ['a', 'b']],
  [
    'Match localnetwork',
    'Match localnetwork 203.0.113.0/24\n Port 2\nMatch localnetwork 2001:db8::/32,127.0.0.0/8\n Port 3',
  ],
  ['Match sessiontype', 'Match sessiontype shell,exec\n Port 2\nMatch sessiontype none\n Port 3'],
  ['Match command', 'Match command *\n Port 2\nMatch command ""\n Port 3'],
];

const includes: Case[] = [
  ['Include from ~/.ssh', 'Include one\nPort 3', ['a', 'b'], { one: 'Host a\n Port 2' }],
  ['Include with a tilde', 'Include ~/.ssh/one', ['a'], { one: 'Port 2' }],
  ['Include of several files', 'Include two "o ne"', ['a'], { 'o ne': 'Port 2\nUser u', two: 'Port 3' }],
  [
    'Include sorts and skips hidden files',
    'Include d/*',
    ['a'],
    { 'd/9': 'IdentityFile /9', 'd/10': 'IdentityFile /10', 'd/.x': 'Port 2' },
  ],
  [
    'Include with classes',
    'Include d/[a-b]?.conf d/[!a-c]*',
    ['a'],
    { 'd/a1.conf': 'User u', 'd/c1.conf': 'Port 2', 'd/e': 'Port 3' },
  ],
  [
    'Include across folders',
    'Include */c*',
    ['a'],
    { 'x/conf': 'Port 2', 'y/conf': 'User u', 'y/other': 'HostName x' },
  ],
  ['Include of what is not there', 'Include gone gone/* one/x\nPort 2', ['a'], { one: 'Port 3' }],
  ['Include that meets a folder', 'Include d/*', ['a'], { 'd/a/x': 'Port 3', 'd/b': 'Port 2' }],
  [
    'Include inside a block',
    'Host a\n Include one',
    ['a', 'b'],
    { one: 'User u\nHost *\n Port 2\nMatch all\n HostName x' },
  ],
  [
    'Include leaves the block as it was',
    'Host a\n Include one\n Port 2',
    ['a', 'b'],
    { one: 'Host b\n User u' },
  ],
  ['nested Include', 'Include d/one', ['a'], { 'd/one': 'Include two', 'd/two': 'Port 3', two: 'Port 2' }],
  [
    'Include with tokens and variables',
    'Include d/%h ${STAGE}',
    ['a', 'b'],
    { 'd/a': 'Port 2', prod: 'User u' },
  ],
  [
    'Match final in an Include that does not apply',
    'Host a\n HostName x\nHost x\n Port 2\n Include one',
    ['a'],
    { one: 'Match final' },
  ],
];

const keywords: Case[] = [
  [
    'identity files add up',
    'Host a\n IdentityFile /k\n IdentityFile /k\nHost *\n IdentityFile ~/l\n IdentityFile m',
    ['a', 'b'],
  ],
  ['IdentityFile none', 'IdentityFile none'],
  [
    'every token',
    'HostName x\nPort 2\nUser u\nIdentityFile /%h/%n/%p/%r/%u/%i/%l/%L/%k/%%/%C\nIdentityFile %d/k',
  ],
  ['%k, %j and %C with a jump', 'Host a\n HostKeyAlias K\n ProxyJump b,u@c:2\n IdentityFile /%k/%j/%C'],
  [
    'variables in paths',
    'IdentityFile ${HOME}/${STAGE}\nCertificateFile /${PERCENT}\nUserKnownHostsFile /${STAGE}',
  ],
  ['tokens and variables in User', 'Host a\n User %u-%h-${STAGE}'],
  ['certificate files', 'CertificateFile ~/%h-cert.pub\nCertificateFile /c\nIdentitiesOnly yes'],
  [
    'IdentityAgent',
    'Host a\n IdentityAgent "~/Group Containers/%h.sock"\nHost b\n IdentityAgent none',
    ['a', 'b', 'c'],
  ],
  [
    'IdentityAgent from a variable',
    'Host a\n IdentityAgent $AGENT\nHost b\n IdentityAgent ${AGENT}2\nHost c\n IdentityAgent SSH_AUTH_SOCK\nHost *\n IdentityAgent $UNSET',
    ['a', 'b', 'c', 'd'],
  ],
  [
    'known_hosts files',
    'Host a\n UserKnownHostsFile ~/%k /two\n GlobalKnownHostsFile /g /h\nHost *\n UserKnownHostsFile none\n GlobalKnownHostsFile none',
    ['a', 'b'],
  ],
  [
    'StrictHostKeyChecking',
    'Host a\n StrictHostKeyChecking yes\nHost b\n StrictHostKeyChecking accept-new\nHost *\n StrictHostKeyChecking true',
    ['a', 'b', 'c'],
  ],
  [
    'times',
    'Host a\n ConnectTimeout 7\n ServerAliveInterval 1m30\n ServerAliveCountMax 9\nHost b\n ConnectTimeout 1H2m\n ServerAliveCountMax 0',
    ['a', 'b'],
  ],
  ['none does not settle a time', 'ConnectTimeout none\nConnectTimeout 5'],
  [
    'algorithm lists',
    'KexAlgorithms ^ecdh-sha2-nistp256\nCiphers +aes128-cbc\nMACs -*sha1*\nHostKeyAlgorithms ssh-ed25519\nCASignatureAlgorithms +ssh-rsa\nCiphers aes128-ctr',
  ],
  [
    'the old name of PubkeyAcceptedAlgorithms',
    'PubkeyAcceptedKeyTypes +ssh-rsa\nPubkeyAcceptedAlgorithms ssh-ed25519',
  ],
];

const proxies: Case[] = [
  ['ProxyCommand stays as written', `HostName x\nProxyCommand sh -c "nc  '%h' %p" %r %n 100%% $STAGE # kept`],
  ['ProxyCommand none', 'Host a\n ProxyCommand none\nHost *\n ProxyCommand nc %h %p', ['a', 'b']],
  ['ProxyJump', 'Host a\n ProxyJump j\nHost j\n HostName x\n User u\n Port 2\n IdentityFile /j'],
  ['ProxyJump with a user and port', 'Host a\n ProxyJump me@corp@j:3 # why\nHost j\n User u\n Port 2'],
  [
    'ProxyJump as a URI and to IPv6',
    'Host a\n ProxyJump ssh://u%40corp@j:3\nHost b\n ProxyJump [fd00::1]:2',
    ['a', 'b'],
  ],
  ['a list in ProxyJump', 'Host a\n ProxyJump b,u@c:2,d\nHost b c d\n HostName %h.example'],
  ['a jump with a jump', 'Host a\n ProxyJump b\nHost b\n ProxyJump c\nHost c\n ProxyCommand nc %h %p'],
  [
    "only the first jump's own proxy counts",
    'Host a\n ProxyJump b,c\nHost b\n ProxyJump d\nHost c\n ProxyCommand false',
  ],
  ['tokens in ProxyJump', 'Host a\n User u\n ProxyJump %r@gate-%h'],
  ['ProxyJump none', 'Host j\n ProxyJump none\nHost *\n ProxyJump j', ['a', 'j']],
  ['ProxyJump before ProxyCommand', 'Host a\n ProxyJump j\nHost *\n ProxyCommand nc %h %p'],
  ['ProxyCommand before ProxyJump', 'Host a\n ProxyCommand nc %h %p\n ProxyJump j'],
  ['ProxyCommand none shuts out ProxyJump', 'ProxyCommand none\nProxyJump j'],
  ['an unusual HostName reaches ProxyCommand', 'HostName project/zone=1\nProxyCommand connect %h'],
];

export const CASES = [...syntax, ...hosts, ...matches, ...includes, ...keywords, ...proxies];
