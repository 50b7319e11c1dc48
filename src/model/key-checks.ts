// These catch a value in the wrong attribute. Whether a key can be used is only known when it is parsed.
const PRIVATE_KEY = /PRIVATE\s+KEY-----|PuTTY-User-Key-File-/;
const PEM_PUBLIC_KEY = /BEGIN [A-Z0-9 ]{0,12}PUBLIC KEY/;
const FINGERPRINT = /^SHA256:[A-Za-z0-9+/]{43}=?$/;

/** The text of a key file from its base64. A key is ASCII, so dropping other bytes undoes UTF-16 and byte order marks. */
export function keyFromBase64(text: string): string {
  const bytes = Buffer.from(text.replace(/\\{1,8}[rnt]/g, ''), 'base64');
  return bytes.toString('latin1').replace(/[^\t-~\xA0]/g, '');
}

export function checkPrivateKey(text: string): string | undefined {
  if (text.trim() === '' || PRIVATE_KEY.test(text) || PRIVATE_KEY.test(keyFromBase64(text))) return undefined;
  const type = publicKeyType(text);
  if (isCertificate(type)) return 'This is a certificate. Give it in certificate, and its private key here.';
  if (type !== undefined || PEM_PUBLIC_KEY.test(text)) {
    return 'This is a public key. Give its private half in private_key; the public key of the bastion goes in host_key.';
  }
  if (looksLikePath(text)) return 'This looks like a path. Give it in private_key_file, or use file().';
  return 'This is not a private key. Give the whole text, from its "-----BEGIN" line to its "-----END" line.';
}

export function checkCertificate(text: string): string | undefined {
  const type = publicKeyType(text);
  if (text.trim() === '' || isCertificate(type)) return undefined;
  if (PRIVATE_KEY.test(text)) return 'This is a private key. Give it in private_key.';
  if (type !== undefined) return 'This is a plain public key. Give the text of its "-cert.pub" file.';
  if (looksLikePath(text)) return 'This looks like a path. Give it in certificate_file, or use file().';
  return 'This is not an OpenSSH certificate. Give the text of the "-cert.pub" file that `ssh-keygen -s` wrote.';
}

/** ssh ends the sentence that shows a fingerprint with a full stop. */
export function tidyHostKey(text: string): string {
  return text.replace(/(?<=^|\s)sha256:([a-z\d+/]{43}=?)[.,]?(?=\s|$)/gi, 'SHA256:$1');
}

/** Why a line that was meant as a host key is none, where that can be told. */
function flawOfHostKey(line: string): string {
  if (/(?:[\da-f]{2}:){15}/i.test(line))
    return 'is an MD5 fingerprint, which is too weak. `ssh-keygen -l -E sha256` prints the right one';
  const [, digest] = /SHA256:([A-Za-z0-9+/]*)/.exec(line) ?? [];
  if (digest !== undefined && digest.length !== 43)
    return `has a fingerprint of ${digest.length} characters, where a whole one has 43`;
  if (/^[A-Za-z0-9+/]{43}=?$/.test(line)) return 'lacks the "SHA256:" before the fingerprint';
  if (line.startsWith('AAAA')) return 'lacks the type before the key';
  if (/^["']/.test(line)) return 'is in quotation marks';
  if (PEM_PUBLIC_KEY.test(line))
    return "starts a key in another format than OpenSSH's. `ssh-keygen -i` converts it";
  if (/(?:^|\s)(?:ssh|ecdsa)-\S+(?:\s|$)/.test(line)) return 'has a type, but no key of that type behind it';
  return 'is not a host key';
}

export function checkHostKey(text: string): string | undefined {
  if (text === '') return undefined;
  if (PRIVATE_KEY.test(text)) return 'This is a private key. Give the public key of the bastion.';
  const lines = text.split('\n').map((line) => line.trim());
  const isEntry = (line: string): boolean => line !== '' && !line.startsWith('#');
  const remedy =
    'Give, one a line, a public key ("ssh-ed25519 AAAA..."), a fingerprint ("SHA256:...") or a line of ' +
    'known_hosts, as `ssh-keyscan` prints it.';
  if (!lines.some(isEntry)) return `This holds no key. ${remedy}`;
  const bad = lines.findIndex((line) => isEntry(line) && !namesKey(line));
  if (bad === -1) return undefined;
  if (looksLikePath(text)) return 'This looks like a path. Give it in known_hosts_file, or use file().';
  return `Line ${bad + 1} ${flawOfHostKey(lines[bad] ?? '')}. ${remedy}`;
}

/** Errors name the paths that they could not read, so a key must never be taken for one. */
export function checkPath(path: string): string | undefined {
  if ([path, keyFromBase64(path)].some((text) => PRIVATE_KEY.test(text) || text.includes('-----BEGIN'))) {
    return 'This is the text of a key, not a path. Give the path, or give the text in private_key.';
  }
  const type = publicKeyType(path);
  if (type !== undefined) {
    const attribute = isCertificate(type) ? 'certificate' : 'host_key';
    return `This is the text of a file, not its path. Give the path, or give the text in ${attribute}.`;
  }
  return /[\0\n]/.test(path) ? 'This holds a line break or NUL within it. Give one path.' : undefined;
}

function namesKey(line: string): boolean {
  return line.split(/\s+/).some((word) => FINGERPRINT.test(word)) || publicKeyType(line) !== undefined;
}

/** In OpenSSH's one-line form, the base64 part starts with the type that is written before it. */
function publicKeyType(text: string): string | undefined {
  const words = text.trim().split(/\s+/, 8);
  return words.find((type, index) => {
    const blob = Buffer.from(words[index + 1] ?? '', 'base64');
    const end = 4 + type.length;
    return (
      blob.length > end && blob.readUInt32BE() === type.length && blob.toString('latin1', 4, end) === type
    );
  });
}

function isCertificate(type: string | undefined): boolean {
  return type?.endsWith('-cert-v01@openssh.com') ?? false;
}

function looksLikePath(text: string): boolean {
  const line = text.trim();
  if (line.length > 1024 || line.includes('\n')) return false;
  return /^(~|\.{0,2}[/\\]|[A-Za-z]:[/\\])|\.(pem|key|pub|ppk)$|(^|[/\\])(id_[\w-]+|known_hosts)$/.test(line);
}
