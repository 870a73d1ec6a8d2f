package delivery

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

const schedulePrefix = "/schedules/"

// ScheduleID returns the task id of a schedule. Neither name has a slash.
func ScheduleID(queue, name string) string { return schedulePrefix + queue + "/" + name }

// ScheduleName returns the name in a [ScheduleID].
func ScheduleName(id string) (name string, isSchedule bool) {
	return id[strings.LastIndex(id, "/")+1:], strings.HasPrefix(id, schedulePrefix)
}

// SlotUID returns the id by which a receiver knows one slot of a schedule. Like a job's, it
// is a UUID of version 7; its time is the slot.
func SlotUID(id string, slot time.Time) string {
	sum := sha256.Sum256([]byte(id + " " + strconv.FormatInt(slot.UnixMicro(), 10)))
	uid := uuid.UUID(sum[:16])
	binary.BigEndian.PutUint64(uid[:], uint64(slot.UnixMilli())<<16|0x7000|uint64(sum[16]))
	uid[8] = uid[8]&0x3f | 0x80
	return uid.String()
}
