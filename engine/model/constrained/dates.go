package constrained

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bridle/bridle/internal/lazyregexp"
)

const monthNames = `jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?`

var (
	// dateLinePattern matches the line that the engine appends to the instructions. Its digits are no source.
	dateLinePattern = lazyregexp.New(`Today is \w+, (\d{4})-\d\d-\d\d \(\S*\)\.`)
	dateTimePattern = lazyregexp.New(`^((\d{4})-\d\d-(\d\d))?[T ]?(?:(\d\d?):\d\d[\d:.+Z-]*)?$`)
	// writtenDatePattern matches a day before or after a month's name, and an optional year.
	writtenDatePattern = lazyregexp.New(`\b(?:(\d\d?)(?:st|nd|rd|th)? (?:of )?(` + monthNames + `)|(` + monthNames + `)\.? (?:the )?(\d\d?)(?:st|nd|rd|th)?)\b(?:,? (\d{4})\b)?`)
	// numericDatePattern matches a day and a month in either order, and then a year.
	numericDatePattern = lazyregexp.New(`\b(\d\d?)[./-](\d\d?)[./-](\d{4})\b`)

	relativeDayWords = strings.Fields("today tonight tomorrow yesterday now next last ago days weeks weekend monday tuesday wednesday thursday friday saturday sunday")
	timeOfDayWords   = strings.Fields("now noon midday midnight morning afternoon evening tonight hour hours minutes")
)

// listDates returns in ISO 8601 the dates that the user wrote in another format. One with no year
// is listed for each year that the user wrote, and for the years around today's.
func (g *grounder) listDates() (dates []string) {
	addDate := func(layout string, fields ...string) {
		if date, err := time.Parse(layout, strings.Join(fields, " ")); err == nil {
			dates = append(dates, date.Format(time.DateOnly))
		}
	}
	for _, match := range numericDatePattern().FindAllStringSubmatch(g.user.text, maxCandidateCount) {
		addDate("2 1 2006", match[1:]...)
		addDate("1 2 2006", match[1:]...)
	}
	for _, match := range writtenDatePattern().FindAllStringSubmatch(g.user.text, maxCandidateCount) {
		years := listNumbers(match[5])
		if years == nil {
			years = append([]float64{g.year, g.year + 1, g.year - 1}, g.user.numbers...)
		}
		for _, year := range years {
			addDate("2006 Jan 2", encodeJSON(year), (match[2] + match[3])[:3], match[1]+match[4])
		}
	}
	return dates
}

// contradictsWrittenDate reports whether text is an ISO 8601 date with the day of one that the user wrote, but another month or year.
func (g *grounder) contradictsWrittenDate(text string) bool {
	match := dateTimePattern().FindStringSubmatch(text)
	if match == nil || match[1] == "" || slices.ContainsFunc(relativeDayWords, g.user.hasExactWord) {
		return false
	}
	dates := g.listDates()
	return !slices.Contains(dates, match[1]) && !strings.Contains(g.all.text, match[1]) && slices.ContainsFunc(dates, func(date string) bool { return strings.HasSuffix(date, match[3]) })
}

// isDateTimeStated checks the fields of an ISO 8601 value, each of which may be empty.
func (g *grounder) isDateTimeStated(yearText, dayText, hourText string) bool {
	year, _ := strconv.ParseFloat(yearText, 64)
	day, _ := strconv.ParseFloat(dayText, 64)
	hour, _ := strconv.ParseFloat(hourText, 64)
	isYearStated := g.year-1 <= year && year <= g.year+1 || g.all.hasDigitRun(year)
	isDateStated := yearText == "" || isYearStated && (g.all.hasDigitRun(day) || slices.ContainsFunc(relativeDayWords, g.user.hasExactWord))
	isHourStated := hour == 0 && yearText != "" || g.all.hasDigitRun(hour) || hour > 12 && g.all.hasDigitRun(hour-12) ||
		slices.ContainsFunc(timeOfDayWords, g.user.hasExactWord)
	return isDateStated && isHourStated
}
