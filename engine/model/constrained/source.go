package constrained

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bridle/bridle/internal/lazyregexp"
	"github.com/bridle/bridle/internal/textmatch"
)

// The word lists are English. In other languages, values depend on the model's probability.
var (
	stopWords = strings.Fields("a an and are as at be by can do for from get i id ids if in is it list me my no not of on or please that the this to with you your")

	// englishWords are frequent in English, and rare in other languages.
	englishWords = strings.Fields("the and you my for of with what how are can any please this that from show find list get is to it at on " +
		"who where when which would could need want have about yes hi hello thanks using")
	// foreignWords are frequent in other languages of the Latin script, and rare in English.
	foreignWords = strings.Fields("der das und ich ist ein eine mit zu von bitte le les je et est un une pour avec des du el que por para con una uma um " +
		"den dem mir mein meine nach auf im wie wo la las los mi mon ma ce en au sur quel quiero " +
		"il di che het een ik voor och att jag og jeg yang dan saya anda untuk bir ve na nie jest")

	// negationWords include the commonest of other languages. A contraction is split at its apostrophe.
	negationWords = strings.Fields("no not never without dont don doesn didn shouldn nein nicht non pas não nee niet nie nej inte ikke hayır tidak không нет не ні لا לא नहीं")
	// unspacedNegations are negations in scripts that do not set them apart.
	unspacedNegations = strings.Fields("不 别 別 いいえ ないで 아니 지마 ไม่")

	numberWords = strings.Fields("zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty")
	// quantityWords imply a quantity, but never an identifier.
	quantityWords = map[string]float64{"half": 0.5, "quarter": 0.25, "next": 1, "last": 1, "single": 1, "once": 1, "twice": 2, "couple": 2, "dozen": 12}
	// unitFactors convert a quantity of each unit to smaller units.
	unitFactors = map[string][]float64{
		"minute": {60}, "hour": {60, 3600}, "day": {24}, "week": {7}, "month": {30}, "year": {12, 365}, "percent": {0.01},
	}
)

var (
	numberPattern = lazyregexp.New(`\d+(\.\d+)?`)
	termPattern   = lazyregexp.New(`[\pL\pM]+|\d+`)
)

// source is a text in which values are looked up.
type source struct {
	text    string   // in lower case
	words   []string // sorted and distinct
	numbers []float64
	matcher *textmatch.Text
}

func newSource(texts ...string) *source {
	text := strings.Join(texts, "\n")
	s := &source{text: strings.ToLower(text), words: slices.Compact(slices.Sorted(slices.Values(splitWords(text)))), matcher: textmatch.Parse(text), numbers: listNumbers(text)}
	for value, word := range numberWords {
		if s.hasExactWord(word) {
			s.numbers = append(s.numbers, float64(value))
		}
	}
	return s
}

// splitWords returns the runs of letters in prose, snake_case or camelCase, in lower case.
func splitWords(text string) []string {
	return textmatch.SplitWords(text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsMark(r) })
}

func listKeywords(text string) []string {
	return slices.DeleteFunc(splitWords(text), func(word string) bool { return slices.Contains(stopWords, word) })
}

func listNumbers(text string) (numbers []float64) {
	for _, digits := range numberPattern().FindAllString(text, -1) {
		number, _ := strconv.ParseFloat(digits, 64) // out of range, it is infinite
		numbers = append(numbers, number)
	}
	return numbers
}

func (s *source) hasExactWord(word string) bool {
	_, found := slices.BinarySearch(s.words, word)
	return found
}

func (s *source) hasWordWithPrefix(prefix string) bool {
	index, _ := slices.BinarySearch(s.words, prefix)
	return index < len(s.words) && strings.HasPrefix(s.words[index], prefix)
}

// hasWord reports whether s has word, an inflection of it, or a word that it abbreviates.
func (s *source) hasWord(word string) bool {
	const minStemBytes, maxSuffixBytes = 3, 3
	if first, _ := utf8.DecodeRuneInString(word); first > unicode.MaxLatin1 && strings.Contains(s.text, word) {
		return true // many scripts have no space between words
	}
	if len(word) > 1 && s.hasWordWithPrefix(word) || s.hasExactWord(word) {
		return true
	}
	for size := len(word) - 1; size >= max(minStemBytes, len(word)-maxSuffixBytes); size-- {
		if size > minStemBytes+1 && s.hasWordWithPrefix(word[:size]) || s.hasExactWord(word[:size]) && !slices.Contains(stopWords, word[:size]) {
			return true
		}
	}
	return false
}

// hasInitials reports whether consecutive words of s begin with the letters of an acronym, such as NY or ssn.
func (s *source) hasInitials(acronym string) bool {
	const minLowerCaseLength = 3
	if len(acronym) < 2 || acronym != strings.ToUpper(acronym) && len(acronym) < minLowerCaseLength {
		return false
	}
	var initials strings.Builder
	for _, word := range splitWords(s.text) {
		initials.WriteByte(word[0])
	}
	return strings.Contains(initials.String(), strings.ToLower(acronym))
}

func (s *source) countNumber(number float64) int {
	return len(slices.DeleteFunc(slices.Clone(s.numbers), func(other float64) bool { return other != number }))
}

// hasNumber reports whether s has number, ignoring its sign.
func (s *source) hasNumber(number float64) bool {
	return slices.Contains(s.numbers, math.Abs(number)) || s.matcher.Contains(number)
}

// hasDigitRun reports whether s has number, even as a field of a date such as 2031.5.6.
func (s *source) hasDigitRun(number float64) bool {
	return s.hasNumber(number) || slices.Contains(listNumbers(strings.ReplaceAll(s.text, ".", " ")), number)
}

func (s *source) hasNegation() bool {
	return slices.ContainsFunc(negationWords, s.hasExactWord) || slices.ContainsFunc(unspacedNegations, s.hasWord)
}

// isEnglish reports whether the English word lists apply to s: no word shows another language, or else
// most of its letters are ASCII, and more words are English or in vocabulary. Grounding is stricter in English.
func (s *source) isEnglish(vocabulary *source) bool {
	var letterCount, asciiCount, englishCount, foreignCount int
	for _, word := range splitWords(s.text) {
		length := utf8.RuneCountInString(word)
		letterCount += length
		if length != len(word) || slices.Contains(foreignWords, word) {
			foreignCount++
		} else if slices.Contains(englishWords, word) || length > 2 && vocabulary.hasExactWord(word) {
			englishCount++
		}
		if length == len(word) {
			asciiCount += length
		}
	}
	return foreignCount == 0 || englishCount > foreignCount && 3*asciiCount >= 2*letterCount
}

func (s *source) hasQuantityWord() bool {
	return slices.ContainsFunc(s.words, func(word string) bool { return quantityWords[word] != 0 || unitFactors[word] != nil })
}

// impliesQuantity reports whether s gives number in words or in a larger unit, as "half an hour" gives 30.
func (s *source) impliesQuantity(number float64) bool {
	return slices.ContainsFunc(s.listQuantities(), func(quantity float64) bool { return math.Abs(quantity-number) < 1e-9 })
}

// listQuantities returns the numbers of s, those that its words imply, and each in the smaller units.
func (s *source) listQuantities() (converted []float64) {
	quantities, factors := slices.Concat(s.matcher.ListNumbers(), s.numbers), []float64{1}
	for _, word := range slices.Sorted(maps.Keys(quantityWords)) {
		if s.hasExactWord(word) {
			quantities = append(quantities, quantityWords[word])
		}
	}
	for _, unit := range slices.Sorted(maps.Keys(unitFactors)) {
		if s.hasExactWord(unit) {
			quantities = append(quantities, 1) // as in "an hour"
		}
		if s.hasWordWithPrefix(unit) || unit == "percent" && strings.Contains(s.text, "%") {
			factors = append(factors, unitFactors[unit]...)
		}
	}
	for _, factor := range factors {
		for _, quantity := range quantities {
			converted = append(converted, math.Round(quantity*factor*1e9)/1e9)
		}
	}
	return converted
}

// hasIdentifier reports whether s has the whole of identifier, and not as a part of a longer token.
func (s *source) hasIdentifier(identifier string) bool {
	value, err := strconv.Atoi(identifier)
	isNumberWord := err == nil && 1 < value && value < len(numberWords) && s.hasExactWord(numberWords[value]) // "one" is usually a pronoun
	return isNumberWord || s.matcher.Contains(identifier)
}
