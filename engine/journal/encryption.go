package journal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	keySize   = 32
	keyIDSize = 2
)

// ErrWrongKey means that a store was encrypted with another key.
var ErrWrongKey = errors.New("the key is not the one that encrypted this store")

// Key is the operator's key. It encrypts only a store's Keyring, so
// changing it rewrites one record.
type Key [keySize]byte

// NewKey returns a random key, in the format that ParseKey reads.
func NewKey() string {
	key := generateKey()
	return base64.StdEncoding.EncodeToString(key[:])
}

// ParseKey reads 32 bytes in base64. Its errors never quote the text.
func ParseKey(text string) (Key, error) {
	const hint = "a key is 32 bytes in base64, as `openssl rand -base64 32` prints"
	raw, err := base64.RawStdEncoding.DecodeString(strings.Trim(text, "\ufeff \t\r\n="))
	if err != nil {
		return Key{}, errors.New("the key is not base64: " + hint)
	}
	if len(raw) != keySize {
		return Key{}, fmt.Errorf("the key has %d bytes: %s", len(raw), hint)
	}
	return Key(raw), nil
}

func generateKey() (key Key) {
	_, _ = rand.Read(key[:]) // documented never to fail
	return key
}

// deriveKey returns a distinct subkey for each pair of purpose and name.
func (k Key) deriveKey(purpose, name string) Key {
	mac := hmac.New(sha256.New, k[:])
	mac.Write(fmt.Appendf(nil, "%d:%s%s", len(purpose), purpose, name))
	return Key(mac.Sum(nil))
}

// newGCM returns AES-256-GCM with a random nonce at the start of each message.
func (k Key) newGCM() cipher.AEAD {
	block, err := aes.NewCipher(k[:])
	if err != nil {
		panic(err) // only for a key of another size
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		panic(err) // only for another cipher
	}
	return aead
}

// Keyring holds the keys of one store, which stores it wrapped in the operator's
// Key. It is immutable, and safe for concurrent use.
type Keyring struct {
	root     Key   // for hashes and secrets, which must outlive a rotation
	dataKeys []Key // indexed by key id; the last encrypts, and all decrypt
}

// NewKeyring generates the keys of a new store.
func NewKeyring() *Keyring {
	return &Keyring{generateKey(), []Key{generateKey()}}
}

// WithNewDataKey returns a keyring that encrypts with a new key and decrypts all that r does.
func (r *Keyring) WithNewDataKey() *Keyring {
	return &Keyring{r.root, append(slices.Clone(r.dataKeys), generateKey())}
}

// Wrap encrypts the keyring for storage.
func (r *Keyring) Wrap(key Key) []byte {
	plaintext := slices.Clone(r.root[:])
	for _, k := range r.dataKeys {
		plaintext = append(plaintext, k[:]...)
	}
	return key.deriveKey("keyring", "").newGCM().Seal(nil, nil, plaintext, nil)
}

// UnwrapKeyring undoes Wrap, or fails with ErrWrongKey.
func UnwrapKeyring(wrapped []byte, key Key) (*Keyring, error) {
	plaintext, err := key.deriveKey("keyring", "").newGCM().Open(nil, nil, wrapped, nil)
	if err != nil {
		return nil, ErrWrongKey
	}
	r := &Keyring{root: Key(plaintext)}
	for k := range slices.Chunk(plaintext[keySize:], keySize) {
		r.dataKeys = append(r.dataKeys, Key(k))
	}
	return r, nil
}

// Digest is a keyed hash, which replaces a name in an index without revealing it.
type Digest [16]byte

// Hash returns the digest of a name of some kind, such as a user's id.
func (r *Keyring) Hash(kind, name string) Digest {
	sum := r.root.deriveKey("hash "+kind, name)
	return Digest(sum[:])
}

// Secret implements Vault.Secret.
func (r *Keyring) Secret(purpose string) []byte {
	secret := r.root.deriveKey("secret", purpose)
	return secret[:]
}

// Cipher encrypts the records of one subject: a conversation, or an item of the
// vault. Each subject has a derived key, so GCM's limit of 2³² random nonces
// applies to a subject and not to the store. It is not safe for concurrent use.
type Cipher struct {
	ring    *Keyring
	subject string
	keyID   int
	aead    cipher.AEAD // of keyID, once it has been used
}

// NewCipher returns a Cipher for subject.
func (r *Keyring) NewCipher(subject string) *Cipher {
	return &Cipher{ring: r, subject: subject}
}

// SetSubject switches c to subject, and returns c. It reuses the derived key if
// subject is unchanged, as it often is between consecutive records of a scan.
func (c *Cipher) SetSubject(subject string) *Cipher {
	if subject != c.subject {
		c.subject, c.aead = subject, nil
	}
	return c
}

// Encrypt appends a record to dst: key id, nonce, ciphertext and tag. It can be
// decrypted only with the same subject and associatedData.
func (c *Cipher) Encrypt(dst, associatedData, plaintext []byte) []byte {
	id := len(c.ring.dataKeys) - 1
	aead := c.getAEAD(id)
	dst = slices.Grow(dst, keyIDSize+len(plaintext)+aead.Overhead())
	return aead.Seal(binary.BigEndian.AppendUint16(dst, uint16(id)), nil, plaintext, associatedData)
}

// Decrypt returns the plaintext of record in a new slice, or ErrDamaged.
func (c *Cipher) Decrypt(associatedData, record []byte) ([]byte, error) {
	return c.appendDecrypted(nil, associatedData, record)
}

func (c *Cipher) appendDecrypted(dst, associatedData, record []byte) ([]byte, error) {
	if len(record) < keyIDSize {
		return nil, ErrDamaged
	}
	id := int(binary.BigEndian.Uint16(record))
	if id >= len(c.ring.dataKeys) {
		return nil, fmt.Errorf("%w: key id %d is not in the store's keyring", ErrDamaged, id)
	}
	plaintext, err := c.getAEAD(id).Open(dst, nil, record[keyIDSize:], associatedData)
	if err != nil {
		return nil, ErrDamaged
	}
	return plaintext, nil
}

func (c *Cipher) getAEAD(id int) cipher.AEAD {
	if c.aead == nil || c.keyID != id {
		c.keyID, c.aead = id, c.ring.dataKeys[id].deriveKey("seal", c.subject).newGCM()
	}
	return c.aead
}
