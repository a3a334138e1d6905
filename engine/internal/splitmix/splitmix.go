// Package splitmix scrambles numbers in a way that is the same in every run.
package splitmix

// Mix is one step of SplitMix64.
func Mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// MixText mixes a text into a number. The result is the same in every run and every release.
func MixText(h uint64, text string) uint64 {
	for i := range len(text) {
		h = Mix(h ^ uint64(text[i]))
	}
	return Mix(^h)
}
