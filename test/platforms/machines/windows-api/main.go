// Runs under Wine, and prints what Wine's API knows and its own programs do not print.
// As netstat.exe, that is each TCP connection with its PID. As lineage.exe, it is the owner and the ancestors of a process.
package main

import (
	"fmt"
	"math/bits"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"unsafe"
)

const ownerPidAll = 5

type tcpRow struct {
	state      uint32
	localHost  [4]byte
	localPort  uint32
	remoteHost [4]byte
	remotePort uint32
	pid        uint32
}

func end(host [4]byte, port uint32) string {
	return fmt.Sprintf("%s:%d", net.IP(host[:]), bits.ReverseBytes16(uint16(port)))
}

func netstat() {
	table := new(struct {
		count uint32
		rows  [1 << 17]tcpRow
	})
	size := uint32(unsafe.Sizeof(*table))
	syscall.NewLazyDLL("iphlpapi.dll").NewProc("GetExtendedTcpTable").Call(
		uintptr(unsafe.Pointer(table)), uintptr(unsafe.Pointer(&size)), 0, syscall.AF_INET, ownerPidAll, 0)
	listing := "\r\nActive Connections\r\n\r\n  Proto  Local Address          Foreign Address        State           PID\r\n"
	for _, row := range table.rows[:table.count] {
		if row.pid != 0 {
			listing += fmt.Sprintf("  TCP    %-22s %-22s %-15s %d\r\n",
				end(row.localHost, row.localPort), end(row.remoteHost, row.remotePort), "ESTABLISHED", row.pid)
		}
	}
	fmt.Print(listing)
}

func ownerOf(pid int) string {
	var token syscall.Token
	process, err := syscall.OpenProcess(syscall.PROCESS_QUERY_INFORMATION, false, uint32(pid))
	if err != nil || syscall.OpenProcessToken(process, syscall.TOKEN_QUERY, &token) != nil {
		return ""
	}
	user, _ := token.GetTokenUser()
	sid, _ := user.User.Sid.String()
	return sid
}

// Prints this user's SID, the owner's, and then "PID,name" for the process and each ancestor, one to a line.
func lineage(pid int) {
	processes := map[uint32]syscall.ProcessEntry32{}
	snapshot, _ := syscall.CreateToolhelp32Snapshot(syscall.TH32CS_SNAPPROCESS, 0)
	entry := syscall.ProcessEntry32{Size: uint32(unsafe.Sizeof(syscall.ProcessEntry32{}))}
	for err := syscall.Process32First(snapshot, &entry); err == nil; err = syscall.Process32Next(snapshot, &entry) {
		processes[entry.ProcessID] = entry
	}
	fmt.Printf("%s\n%s\n", ownerOf(os.Getpid()), ownerOf(pid))
	for one, found := processes[uint32(pid)]; found; one, found = processes[one.ParentProcessID] {
		fmt.Printf("%d,%s\n", one.ProcessID, syscall.UTF16ToString(one.ExeFile[:]))
		delete(processes, one.ProcessID)
	}
}

func main() {
	if filepath.Base(os.Args[0]) == "netstat.exe" {
		netstat()
	} else {
		pid, _ := strconv.Atoi(os.Args[1])
		lineage(pid)
	}
}
