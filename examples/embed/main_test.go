package main

func Example() {
	main()
	// Output:
	// render (red) runs on large
	// backup (blue) runs on small
	// report (green) waits: 0 of 2 candidates fit: 2 runs another tenant's jobs
	// resize (red) runs on large
	// render is done
	// backup is done
	// resize is done
	// report (green) runs on large
	// report is done
}
