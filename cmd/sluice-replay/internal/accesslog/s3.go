package accesslog

import (
	"errors"
	"strings"
)

var errS3Record = notRequest{errors.New("it is about S3's own work, or one step of a request that has a line of its own")}

// readS3 reads what follows the time in Amazon S3's server access log. That is like the
// Combined format, but begins with the bucket's owner and has the client after the time:
//
//	owner bucket [time] client requester id REST.GET.OBJECT key "request" status ... "referer" "agent"
func readS3(afterTime string) (found values, err error) {
	var fields [5]string // from the client to the key
	rest := trimSpaces(afterTime)
	for i := range fields {
		if strings.HasPrefix(rest, `"`) {
			return found, errOtherFormat
		}
		fields[i], rest = cutWord(rest)
	}
	switch api, _, dotted := strings.Cut(fields[3], "."); {
	case !dotted || api != "REST" && api != "WEBSITE" && api != "SOAP" && api != "BATCH" && api != "S3":
		return found, errOtherFormat
	case fields[0] == "-", strings.HasPrefix(rest, "-"), strings.HasPrefix(rest, `"-"`):
		// An expiry has no client. The source of a copy and each key of a batch have no request.
		return found, errS3Record
	}
	found[peer] = fields[0]
	readQuoted(rest, &found)
	return found, nil
}
